//! Finds the Hermes processes that are running.

use bstr::ByteSlice;
use observer_core::path;

use crate::system::process;

const NAMES: [&str; 6] =
    ["hermes", "hermes-agent", "hermes-acp", "hermes_cli.main", "gateway.run", "tui_gateway.entry"];

/// The running Hermes processes of `user`; for root, of everyone.
pub fn processes(user: u32) -> Vec<u32> {
    let is_hermes = |pid| {
        let argv = process::argv(pid);
        let is_python =
            argv.first().is_some_and(|word| path::file_name(word).starts_with(b"python"));
        // Its script, module or code, after any of Python's flags; or the title that it gives itself.
        let word = argv.iter().skip(usize::from(is_python)).find(|word| !word.starts_with(b"-"));
        let is_inline = is_python && argv.iter().take(3).any(|word| **word == *b"-c");
        word.is_some_and(|word| {
            NAMES.iter().any(|name| path::file_name(word) == name.as_bytes())
                || (is_inline && word.contains_str("import hermes_bootstrap"))
        })
    };
    let pids = process::Entry::all().into_iter().map(|entry| entry.pid);
    pids.filter(|&pid| is_hermes(pid) && (user == 0 || process::owner(pid) == Some(user))).collect()
}
