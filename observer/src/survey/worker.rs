//! A user's helper process. It has that user's rights and no more, and answers on many channels at once.

use std::{
    io::{self, BufRead, BufReader, BufWriter, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    sync::Arc,
    thread,
};

use anyhow::{Context, Result};
use nix::{
    fcntl::{FcntlArg, fcntl},
    sys::resource::{Resource, getrlimit, setrlimit},
    unistd::{self, Gid, Uid},
};

use super::{
    question::{Memory, Question},
    stakes::MAX_DESCRIPTORS,
};
use crate::system::{
    capabilities::{self, Capability},
    descriptors,
};

/// Root's helper needs these to see what root's processes see, in their own mounts too.
pub const OF_ROOT: [Capability; 2] = [Capability::CAP_DAC_READ_SEARCH, Capability::CAP_SYS_PTRACE];
/// The hidden subcommand that runs [`run`].
pub const SUBCOMMAND: &str = "help-user";
/// A file system that hangs keeps a thread for each question. Past these, questions fail at once.
const MAX_CHANNELS: usize = 320;
/// One that runs into a limit is replaced.
const LIMITS: [(Resource, u64); 3] = [
    (Resource::RLIMIT_CPU, 6 * 3600),
    (Resource::RLIMIT_DATA, 2 << 30),
    (Resource::RLIMIT_CORE, 0),
];

/// The user's own group comes first.
pub fn run(user: u32, groups: &[u32]) -> Result<()> {
    for (resource, limit) in LIMITS {
        let limit = limit.min(getrlimit(resource)?.1);
        setrlimit(resource, limit, limit)?;
    }
    make_room_for_descriptors()?;
    let (user, groups) = (Uid::from_raw(user), groups.iter().copied().map(Gid::from_raw));
    if user != unistd::geteuid() {
        become_user(user, &groups.collect::<Vec<_>>()).with_context(|| {
            format!("the helper cannot become user {user} without CAP_SETUID and CAP_SETGID")
        })?;
    }
    capabilities::keep_only(|own| user.is_root() && OF_ROOT.contains(&own))?;
    // The watched processes are this user's too, and must not be able to write its answers.
    nix::sys::prctl::set_dumpable(false)?;
    Ok(serve(io::stdin().as_fd())?)
}

/// Once there are threads, each growth of the kernel's table stalls them for milliseconds.
fn make_room_for_descriptors() -> Result<()> {
    let limit = MAX_DESCRIPTORS.min(getrlimit(Resource::RLIMIT_NOFILE)?.1);
    setrlimit(Resource::RLIMIT_NOFILE, limit, limit)?;
    let last = fcntl(io::stdin(), FcntlArg::F_DUPFD_CLOEXEC(limit.saturating_sub(1).try_into()?))?;
    Ok(unistd::close(last)?)
}

fn become_user(user: Uid, groups: &[Gid]) -> Result<()> {
    let (&own, others) = groups.split_first().context("no group")?;
    unistd::setgroups(others)?;
    unistd::setresgid(own, own, own)?;
    Ok(unistd::setresuid(user, user, user)?)
}

/// Returns when the daemon has closed its end.
pub(super) fn serve(control: BorrowedFd) -> io::Result<()> {
    let memory = Arc::<Memory>::default();
    while let Some((_, channels)) = descriptors::receive(control)? {
        for channel in channels.into_iter().filter(|_| Arc::strong_count(&memory) <= MAX_CHANNELS) {
            let memory = memory.clone();
            let answer = move || answer_all(&channel.into(), &memory).ok();
            thread::Builder::new().spawn(answer).ok();
        }
    }
    Ok(())
}

fn answer_all(channel: &UnixStream, memory: &Memory) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, channel);
    for line in BufReader::new(channel).split(b'\n') {
        serde_json::from_slice::<Question>(&line?)?.answer(memory, &mut out)?;
        out.flush()?;
    }
    Ok(())
}
