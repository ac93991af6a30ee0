//! Tries a long text in a child process first. Some shapes cost the grammar quadratic time and
//! memory, in steps that cannot be interrupted; only the kernel's limits bound them all.

use std::{
    io::{self, Read, Write},
    process::{Command, Stdio},
};

use nix::sys::resource::{Resource, setrlimit};

/// The hidden subcommand that runs [`run`].
pub const SUBCOMMAND: &str = "try-parse";

/// No shape of this size costs more than a few milliseconds.
pub const HARMLESS_BYTES: usize = 2048;
const LIMITS: [(Resource, u64); 3] =
    [(Resource::RLIMIT_CPU, 2), (Resource::RLIMIT_AS, 768 << 20), (Resource::RLIMIT_CORE, 0)];

pub fn is_affordable(text: &[u8]) -> bool {
    let trial = || {
        let mut command = Command::new("/proc/self/exe");
        let mut child =
            command.arg(SUBCOMMAND).stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let sent = child.stdin.take().map(|mut input| input.write_all(text));
        io::Result::Ok(child.wait()?.success() && matches!(sent, Some(Ok(()))))
    };
    text.len() <= HARMLESS_BYTES || trial().unwrap_or(false)
}

pub fn run() -> anyhow::Result<()> {
    for (resource, limit) in LIMITS {
        setrlimit(resource, limit, limit)?;
    }
    let mut text = Vec::new();
    io::stdin().read_to_end(&mut text)?;
    // A syntax error is an answer too.
    observer_core::shell::parse(&text, &"/".into(), b"/").ok();
    Ok(())
}
