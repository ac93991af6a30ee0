//! What `/proc` says about processes.

use std::{
    cell::LazyCell,
    collections::BTreeSet,
    mem,
    net::SocketAddr,
    os::{
        fd::AsRawFd,
        unix::{fs::MetadataExt, net::UnixDatagram},
    },
    path::{Path, PathBuf},
};

use observer_core::{
    name::Name,
    record::{SECOND, Time},
};
use procfs::process::{Process, Stat, StatFlags};
use serde::{Deserialize, Serialize};

const MAX_LISTINGS: usize = 8;

/// The process that records a session, told apart from any that has its id later or after a reboot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecorderId {
    boot: String,
    pid: u32,
    start: Time,
    pub socket: PathBuf,
    pub is_daemon: bool,
}

/// A living process.
#[derive(Clone, Copy)]
pub struct Entry {
    pub pid: u32,
    pub parent: u32,
    /// The leaders of its process group and of its session.
    pub leaders: [u32; 2],
    /// The start is on the boot clock, rounded down to a scheduler tick.
    pub start: Time,
}

pub fn open(pid: u32) -> Option<Process> {
    Process::new(pid.try_into().ok()?).ok()
}

pub fn cwd(pid: u32) -> Option<Name> {
    open(pid)?.cwd().ok().map(Name::of)
}

pub fn argv(pid: u32) -> Vec<Name> {
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0).map(Name::from).collect()
}

pub fn command_line(pid: u32) -> Vec<u8> {
    bstr::join(" ", argv(pid).iter().map(|word| &**word))
}

/// Returns the process's user, if it has just one: a setuid program is nobody's.
pub fn owner(pid: u32) -> Option<u32> {
    let status = open(pid)?.status().ok()?;
    (status.ruid == status.euid && status.ruid == status.suid).then_some(status.ruid)
}

/// Returns the number of the process's mount namespace.
pub fn mount_namespace(pid: u32) -> Option<u32> {
    std::fs::metadata(format!("/proc/{pid}/ns/mnt")).ok()?.ino().try_into().ok()
}

/// Which of these processes has the end of a TCP connection that is at `own`.
pub fn holder_of_connection(pids: Vec<u32>, own: SocketAddr, other: SocketAddr) -> Option<u32> {
    pids.first()?;
    let mut table = procfs::net::tcp().ok()?.into_iter();
    let socket = table.find(|one| (one.local_address, one.remote_address) == (own, other))?;
    // Unlike `fd`, `fdinfo` is open to whoever may trace the process.
    let field = |text: &str, name| {
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
    };
    let identity = |info: PathBuf| {
        let text = std::fs::read_to_string(info).ok()?;
        field(&text, "mnt_id:").zip(field(&text, "ino:"))
    };
    let sample = UnixDatagram::unbound().ok()?;
    let (sockets, _) = identity(format!("/proc/self/fdinfo/{}", sample.as_raw_fd()).into())?;
    let wanted = Some((sockets, socket.inode.to_string()));
    pids.into_iter().find(|pid| {
        let files = std::fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten();
        files.flatten().any(|file| identity(file.path()) == wanted)
    })
}

/// Whether the process takes in orphans.
pub fn is_init(pid: u32) -> bool {
    pid == 1 || open(pid).and_then(|own| own.stat().ok()).is_some_and(|own| own.comm == "systemd")
}

/// The process, then each above it.
pub fn lineage(pid: u32) -> impl Iterator<Item = Entry> {
    std::iter::successors(Entry::of(pid), |entry| Entry::of(entry.parent))
}

/// Returns the process's name and id, for a message.
pub fn describe(pid: u32) -> String {
    let name = open(pid).and_then(|process| process.stat().ok()).map(|status| status.comm);
    format!("{} (pid {pid})", name.unwrap_or_default())
}

fn tick() -> Time {
    SECOND / procfs::ticks_per_second().max(1)
}

impl Entry {
    fn from(status: &Stat) -> Option<Self> {
        // The sensor lets go of a process well before it is a zombie. A leader may end first.
        let is_running = |thread: &Stat| thread.flags & StatFlags::PF_EXITING.bits() == 0;
        let threads = || open(status.pid.cast_unsigned())?.tasks().ok();
        let is_alive = is_running(status)
            || threads()
                .into_iter()
                .flatten()
                .flatten()
                .any(|thread| thread.stat().is_ok_and(|own| is_running(&own)));
        is_alive.then(|| Self {
            pid: status.pid.cast_unsigned(),
            parent: status.ppid.cast_unsigned(),
            leaders: [status.pgrp, status.session].map(i32::cast_unsigned),
            start: status.starttime * tick(),
        })
    }

    pub fn of(pid: u32) -> Option<Self> {
        Self::from(&open(pid)?.stat().ok()?)
    }

    pub fn all() -> Vec<Self> {
        Self::all_that(|_| true)
    }

    /// Only those whose id is wanted are read.
    pub fn all_that(is_wanted: impl Fn(u32) -> bool) -> Vec<Self> {
        let processes = procfs::process::all_processes().into_iter().flatten().flatten();
        let wanted = processes.filter(|process| is_wanted(process.pid.cast_unsigned()));
        wanted.filter_map(|process| Self::from(&process.stat().ok()?)).collect()
    }

    pub fn started_before(&self, time: Time) -> bool {
        self.start / tick() < time / tick()
    }

    pub fn started_at(&self, time: Time) -> bool {
        self.start / tick() == time / tick()
    }
}

/// As the kernel lists them for each thread, at a cost that does not grow with the machine's other
/// processes. `None` if it was built without those lists, or they keep changing.
fn listed_children(pid: u32) -> Option<Vec<Entry>> {
    let list = || -> BTreeSet<u32> {
        let threads = open(pid).and_then(|own| own.tasks().ok()).into_iter().flatten().flatten();
        threads.filter_map(|thread| thread.children().ok()).flatten().collect()
    };
    let mut latest = Path::new("/proc/thread-self/children").exists().then(list)?;
    // A list skips a child if another exits while it is read, so two must agree.
    let is_steady = (0..MAX_LISTINGS).any(|_| mem::replace(&mut latest, list()) == latest);
    is_steady.then(|| latest.into_iter().filter_map(Entry::of).collect())
}

fn children_among(all: &[Entry], pid: u32) -> Vec<Entry> {
    all.iter().filter(|entry| entry.parent == pid).copied().collect()
}

pub fn children(pid: u32) -> Vec<Entry> {
    listed_children(pid).unwrap_or_else(|| children_among(&Entry::all(), pid))
}

/// Lists the descendants of `roots`, each after its parent.
pub fn descendants(roots: &[u32]) -> Vec<Entry> {
    descendants_by(roots, listed_children)
}

fn descendants_by(roots: &[u32], listed: fn(u32) -> Option<Vec<Entry>>) -> Vec<Entry> {
    let (mut found, mut parents, mut seen) = (Vec::new(), roots.to_vec(), BTreeSet::new());
    let all = LazyCell::new(Entry::all);
    while let Some(parent) = parents.pop() {
        if seen.insert(parent) {
            let children = listed(parent).unwrap_or_else(|| children_among(&all, parent));
            parents.extend(children.iter().map(|child| child.pid));
            found.extend(children);
        }
    }
    found
}

fn boot() -> String {
    procfs::sys::kernel::random::boot_id().unwrap_or_default()
}

impl RecorderId {
    pub fn own(socket: PathBuf, is_daemon: bool) -> Self {
        let pid = std::process::id();
        Self {
            boot: boot(),
            pid,
            start: Entry::of(pid).map_or(0, |own| own.start),
            socket,
            is_daemon,
        }
    }

    pub fn is_of_this_boot(&self) -> bool {
        self.boot == boot()
    }

    pub fn is_alive(&self) -> bool {
        self.is_of_this_boot() && Entry::of(self.pid).is_some_and(|entry| entry.start == self.start)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
    };

    use super::*;

    #[test]
    fn descendants_come_after_their_parents_whichever_thread_forked() {
        let script = "exec 3<&0; cat <&3 & echo $!; wait";
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut shell, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(shell.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let ours = [shell.id(), line.trim().parse().unwrap()];
        for listed in [listed_children, |_| None] {
            let found =
                descendants_by(&[std::process::id()], listed).into_iter().map(|own| own.pid);
            assert_eq!(found.filter(|pid| ours.contains(pid)).collect::<Vec<_>>(), ours);
        }
        shell.wait().unwrap();
    }
}
