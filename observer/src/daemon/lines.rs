//! Reads a connection's lines, each with the process that really sent it.

use std::{
    io::{self, IoSliceMut},
    os::fd::AsRawFd,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use bstr::ByteSlice;
use bytes::{Bytes, BytesMut};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, UnixCredentials, recvmsg};
use observer_core::protocol::MAX_LINE;
use tokio::{
    io::Interest,
    net::UnixStream,
    sync::Semaphore,
    time::{Instant, timeout_at},
};

const CHUNK: usize = 16 * 1024;
/// A longer line needs one of its user's permits, which bounds the memory that they can hold.
const SHORT_LINE: usize = 256 * 1024;
const TIME_FOR_LINE: Duration = Duration::from_secs(5);

pub struct Lines {
    pub stream: UnixStream,
    buffer: BytesMut,
    /// Of what is in the buffer. A descriptor can be inherited, so the peer need not be the sender.
    sender: u32,
}

impl Lines {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, buffer: BytesMut::new(), sender: 0 }
    }

    /// `None` at the end. An error is a reason to cut the client off.
    pub async fn next(&mut self, permits: &Semaphore) -> Result<Option<(u32, Bytes)>> {
        let (mut searched, mut deadline, mut permit) = (0, None, None);
        loop {
            let end = self.buffer[searched..].find_byte(b'\n').map(|at| searched + at);
            searched = self.buffer.len();
            ensure!(end.unwrap_or(searched) < MAX_LINE, "the line is over the limit of 8 MiB");
            if let Some(end) = end {
                let line = self.buffer.split_to(end + 1).freeze();
                self.buffer = BytesMut::from(&self.buffer[..]);
                return Ok(Some((self.sender, line)));
            }
            let read = async {
                if searched > SHORT_LINE && permit.is_none() {
                    permit = Some(permits.acquire().await?);
                }
                self.read().await
            };
            let has_more = if searched == 0 {
                read.await?
            } else {
                let deadline = *deadline.get_or_insert_with(|| Instant::now() + TIME_FOR_LINE);
                timeout_at(deadline, read)
                    .await
                    .map_err(|_| anyhow!("too slow: a line must arrive within 5 seconds"))??
            };
            if !has_more {
                return Ok(None);
            }
        }
    }

    /// The kernel never joins two senders' bytes in one read.
    async fn read(&mut self) -> Result<bool> {
        let mut chunk = vec![0; CHUNK];
        let receive = || {
            let (mut parts, mut control) =
                ([IoSliceMut::new(&mut chunk)], nix::cmsg_space!(UnixCredentials));
            let message = recvmsg::<()>(
                self.stream.as_raw_fd(),
                &mut parts,
                Some(&mut control),
                MsgFlags::MSG_CMSG_CLOEXEC,
            )?;
            let sender = message.cmsgs()?.find_map(|control| match control {
                ControlMessageOwned::ScmCredentials(credentials) => {
                    Some(credentials.pid().cast_unsigned())
                }
                _ => None,
            });
            io::Result::Ok((message.bytes, sender.unwrap_or(0)))
        };
        let (length, sender) = self.stream.async_io(Interest::READABLE, receive).await?;
        ensure!(
            length == 0 || self.buffer.is_empty() || sender == self.sender,
            "two processes wrote parts of one line"
        );
        self.sender = sender;
        self.buffer.extend_from_slice(&chunk[..length]);
        Ok(length > 0)
    }
}
