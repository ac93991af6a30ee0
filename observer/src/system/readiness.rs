//! Waits on descriptors that tokio has no type for.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use tokio::io::{Interest, unix::AsyncFd};

#[expect(unsafe_code, reason = "registers a kernel descriptor with epoll")]
pub fn watch(source: impl AsFd) -> io::Result<AsyncFd<OwnedFd>> {
    let own = source.as_fd().try_clone_to_owned()?;
    // SAFETY: the descriptor is owned by the result, so it stays open for as long as that lives.
    Ok(unsafe { AsyncFd::register_with_interest(own, Interest::READABLE) }?)
}
