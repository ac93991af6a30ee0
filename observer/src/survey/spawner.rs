//! The small process that alone may change user. It takes the user from the kernel's credentials on a
//! client's socket, so that even a daemon that is taken over gains no rights but its clients'.

use std::{
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::socket::{UnixAddr, getpeername, getsockopt, sockopt::PeerCredentials},
    unistd::{Gid, Uid},
};

use super::worker;
use crate::system::{
    caller,
    capabilities::{self, Capability},
    descriptors, priority,
};

/// The hidden subcommand that runs [`run`].
pub const SUBCOMMAND: &str = "spawn-helpers";
/// What changing user takes. Root's own helper reads as root does, where the daemon was given that.
const NEEDED: [Capability; 3] =
    [Capability::CAP_SETUID, Capability::CAP_SETGID, Capability::CAP_DAC_READ_SEARCH];

/// The daemon's end.
pub enum Spawner {
    Process(OwnedFd),
    /// Each helper is a thread of this process.
    #[cfg(any(test, fuzzing))]
    Threads,
}

fn own_command(subcommand: &str, input: OwnedFd) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("observer").arg(subcommand).env_clear().current_dir("/");
    // In a group of its own, a key that interrupts the watched command does not reach it.
    command.stdin(input).stdout(Stdio::null()).process_group(0);
    command
}

impl Spawner {
    /// It ends when this end is dropped.
    pub fn start() -> Result<Self> {
        let (ours, theirs) = descriptors::pair()?;
        own_command(SUBCOMMAND, theirs).spawn().context("cannot start the spawner")?;
        Ok(Self::Process(ours))
    }

    /// Call it once the spawner has started, and before any thread has.
    pub fn give_up_its_rights() -> Result<()> {
        capabilities::keep_only(|capability| !NEEDED.contains(&capability))?;
        capabilities::pass_none_on()
    }

    /// Returns the socket on which the new helper takes its channels.
    pub(super) fn spawn(&self, client: BorrowedFd, user: u32) -> io::Result<OwnedFd> {
        let (ours, theirs) = descriptors::pair()?;
        match self {
            Self::Process(socket) => {
                descriptors::send(socket.as_fd(), user, &[client, theirs.as_fd()])?
            }
            #[cfg(any(test, fuzzing))]
            Self::Threads => drop(thread::spawn(move || worker::serve(theirs.as_fd()))),
        }
        Ok(ours)
    }
}

pub fn run() -> Result<()> {
    // Replies wait for the helpers, which inherit this.
    priority::raise();
    nix::sys::prctl::set_no_new_privs()?;
    capabilities::keep_only(|own| NEEDED.contains(&own) || worker::OF_ROOT.contains(&own))?;
    while let Some((user, sockets)) = descriptors::receive(io::stdin().as_fd())? {
        let Ok([client, control]) = <[OwnedFd; 2]>::try_from(sockets) else { continue };
        if let Err(error) = start_helper(Uid::from_raw(user), client.as_fd(), control) {
            log::warn!("cannot start a helper for user {user}: {error:#}");
        }
    }
    Ok(())
}

fn start_helper(user: Uid, client: BorrowedFd, control: OwnedFd) -> Result<()> {
    let groups = groups_of(user, client)?;
    let mut command = own_command(worker::SUBCOMMAND, control);
    let mut helper =
        command.arg(user.to_string()).args(groups.iter().map(Gid::to_string)).spawn()?;
    thread::Builder::new().spawn(move || helper.wait())?;
    Ok(())
}

/// The user's own group comes first. It fails unless the client is that user, or root.
fn groups_of(user: Uid, client: BorrowedFd) -> Result<Vec<Gid>> {
    // The daemon could connect to any of root's servers, and pass that socket for a client's.
    let peer: UnixAddr = getpeername(client.as_raw_fd())?;
    ensure!(peer.is_unnamed(), "the socket is not a client's");
    let credentials = getsockopt(&client, PeerCredentials)?;
    if credentials.uid() == user.as_raw() {
        return Ok([vec![credentials.gid().into()], descriptors::peer_groups(client)?].concat());
    }
    ensure!(credentials.uid() == 0, "the client is user {}", credentials.uid());
    caller::groups_of(user)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixListener, UnixStream};

    use nix::unistd;

    use super::*;

    #[test]
    fn only_a_clients_socket_vouches_for_a_user() {
        let folder = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        let outgoing = UnixStream::connect(folder.path().join("socket")).unwrap();
        let (accepted, own) = (listener.accept().unwrap().0, unistd::geteuid());
        assert_eq!(groups_of(own, accepted.as_fd()).unwrap()[0], unistd::getegid());
        assert!(groups_of(own, outgoing.as_fd()).is_err());
        let other = Uid::from_raw(own.as_raw() + 4242);
        assert_eq!(groups_of(other, accepted.as_fd()).is_ok(), own.is_root());
    }
}
