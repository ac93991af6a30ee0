//! What `/proc` says about a process.

use procfs::process::Process;
use serde::{Deserialize, Serialize};

use crate::name::Name;

/// One process, told apart from any that has its id later or after a reboot.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Incarnation {
    boot: String,
    pid: u32,
    start_ticks: u64,
}

pub fn open(pid: u32) -> Option<Process> {
    Process::new(pid.try_into().ok()?).ok()
}

pub fn cwd(pid: u32) -> Option<Name> {
    open(pid)?.cwd().ok().map(Name::of)
}

impl Incarnation {
    fn of(pid: u32) -> Option<Self> {
        let status = open(pid)?.stat().ok().filter(|status| status.state != 'Z')?;
        Some(Self {
            boot: procfs::sys::kernel::random::boot_id().ok()?,
            pid,
            start_ticks: status.starttime,
        })
    }

    pub fn own() -> Self {
        Self::of(std::process::id()).unwrap_or_default()
    }

    pub fn is_alive(&self) -> bool {
        Self::of(self.pid).as_ref() == Some(self)
    }
}

/// Its name and id, for a message.
pub fn describe(pid: u32) -> String {
    let name = open(pid).and_then(|process| process.stat().ok()).map(|status| status.comm);
    format!("{} (pid {pid})", name.unwrap_or_default())
}
