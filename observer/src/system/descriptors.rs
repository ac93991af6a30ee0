//! Passes open descriptors to another process, and asks a socket who is at its other end.

use std::{
    io::{self, IoSlice, IoSliceMut},
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd},
};

use nix::{
    errno::Errno,
    libc,
    sys::socket::{
        AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType, recvmsg,
        sendmsg, socketpair,
    },
    unistd::Gid,
};

const MAX_GROUPS: usize = 65_536;

/// The two ends of a socket that keeps messages apart, and tells when the other end is closed.
pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?)
}

/// It fails rather than wait for a receiver that has stopped reading.
pub fn send(socket: BorrowedFd, number: u32, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let raw: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let (bytes, flags) = (number.to_ne_bytes(), MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL);
    let rights = [ControlMessage::ScmRights(&raw)];
    sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(&bytes)], &rights, flags, None)?;
    Ok(())
}

/// `None` once the other end is closed.
#[expect(unsafe_code, reason = "the kernel hands descriptors over as numbers")]
pub fn receive(socket: BorrowedFd) -> io::Result<Option<(u32, Vec<OwnedFd>)>> {
    let (mut bytes, mut control) = ([0; 4], nix::cmsg_space!([RawFd; 2]));
    let (mut parts, flags) = ([IoSliceMut::new(&mut bytes)], MsgFlags::MSG_CMSG_CLOEXEC);
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut control), flags)?;
    let raw = message.cmsgs()?.flat_map(|control| match control {
        ControlMessageOwned::ScmRights(raw) => raw,
        _ => Vec::new(),
    });
    // SAFETY: the kernel has just opened these for this process, and nothing else knows of them.
    let descriptors = raw.map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }).collect();
    Ok((message.bytes > 0).then(|| (u32::from_ne_bytes(bytes), descriptors)))
}

/// The groups that the peer had when it connected.
#[expect(unsafe_code, reason = "nix has no wrapper for this option")]
pub fn peer_groups(socket: BorrowedFd) -> io::Result<Vec<Gid>> {
    let mut groups = vec![0; MAX_GROUPS];
    let mut bytes: libc::socklen_t = size_of_val::<[libc::gid_t]>(&groups).try_into().unwrap_or(0);
    let (option, buffer) = (libc::SO_PEERGROUPS, groups.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `bytes` to the buffer, which is that long.
    Errno::result(unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, option, buffer, &raw mut bytes)
    })?;
    groups.truncate(bytes as usize / size_of::<libc::gid_t>());
    Ok(groups.into_iter().map(Gid::from_raw).collect())
}
