//! The agents that are running and report to no observer.

use std::ffi::OsStr;

use crate::{
    adapters::{HOOKED, hermes},
    client::{self, request::Status, status_at},
    system::process::{self, Entry},
};

pub const ADVICE: &str = "Restart it, with the daemon up and after `observer install`";

/// Each with its agent's name. They are those of `user`; for root, everyone's.
pub fn agents(user: u32, daemon: Option<&Status>) -> Vec<(&'static str, u32)> {
    let all = Entry::all();
    let hooked = all
        .iter()
        .filter(|own| user == 0 || process::owner(own.pid) == Some(user))
        .filter_map(|own| {
            let argv = process::argv(own.pid);
            let is_node = argv.first().is_some_and(|word| word.as_path().ends_with("node"));
            let word = argv.get(usize::from(is_node))?.as_path();
            Some((
                HOOKED.into_iter().find(|adapter| word.ends_with(adapter.program()))?.name(),
                own.pid,
            ))
        });
    let found: Vec<_> =
        hermes::processes(user).into_iter().map(|pid| ("hermes", pid)).chain(hooked).collect();
    // A launcher and the program that it starts are one agent, and the second reports.
    let is_launcher =
        |name, pid| all.iter().any(|own| own.parent == pid && found.contains(&(name, own.pid)));
    found
        .iter()
        .copied()
        .filter(|(name, pid)| !is_launcher(*name, *pid) && !is_accounted_for(*pid, daemon))
        .collect()
}

/// Whether the process reports to the daemon or to the `run` that started it, or is the child of one that does.
fn is_accounted_for(pid: u32, daemon: Option<&Status>) -> bool {
    let environment =
        process::open(pid).and_then(|process| process.environ().ok()).unwrap_or_default();
    let own = environment
        .get(OsStr::new(client::SOCKET_VARIABLE))
        .and_then(|socket| status_at(socket.as_ref()));
    own.iter()
        .chain(daemon)
        .any(|status| status.agents.iter().any(|own| own.pid == pid) || status.tools.contains(&pid))
}
