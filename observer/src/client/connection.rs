//! The other end of the socket, for the observer's own commands.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use observer_core::{
    hint::Hint,
    protocol::{Message, Reply},
};
use serde::de::DeserializeOwned;

use super::request::{Request, Status};

const PATIENCE: Duration = Duration::from_secs(30);
/// An observer that takes longer has stalled, and its agents have given up on it.
const PATIENCE_FOR_STATUS: Duration = Duration::from_secs(5);

pub struct Client {
    stream: BufReader<UnixStream>,
    pub socket: PathBuf,
    pub is_broken: bool,
}

pub fn status_at(socket: &Path) -> Option<Status> {
    let mut client = Client::connect(socket).ok()??;
    client.set_patience(PATIENCE_FOR_STATUS).ok()?;
    client.ask(Request::Status).ok()
}

/// Returns the daemon's status, or `None` if no daemon answers.
pub fn daemon_status() -> Option<Status> {
    status_at(&super::address::daemon_socket()).filter(|status| status.is_daemon)
}

impl Client {
    /// Returns `None` if nothing listens on the socket.
    pub fn connect(socket: &Path) -> Result<Option<Self>> {
        let stream = match UnixStream::connect(socket) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                ) =>
            {
                return Ok(None);
            }
            stream => stream.with_context(|| format!("cannot connect to {}", socket.display()))?,
        };
        let client =
            Self { stream: BufReader::new(stream), socket: socket.into(), is_broken: false };
        client.set_patience(PATIENCE)?;
        Ok(Some(client))
    }

    pub fn set_patience(&self, patience: Duration) -> io::Result<()> {
        self.stream.get_ref().set_read_timeout(Some(patience))?;
        self.stream.get_ref().set_write_timeout(Some(patience))
    }

    pub fn to_daemon() -> Result<Option<Self>> {
        Self::connect(&super::address::daemon_socket())
    }

    pub fn send(&mut self, message: &Message) -> Result<Reply> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        // If the write fails, the reason for the cut-off may still be there to read.
        self.stream.get_mut().write_all(&line).ok();
        line.clear();
        let is_answered = self.stream.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n");
        self.is_broken = !is_answered;
        ensure!(is_answered, "the observer at {} stopped answering", self.socket.display());
        serde_json::from_slice::<Reply>(&line)?.into_result()
    }

    /// Reads bytes that the latest answer has announced.
    pub fn read_attached(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.stream.read_exact(bytes)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        let answer = self.send(&request.into_message()?)?.answer.unwrap_or_default();
        serde_json::from_value(answer)
            .context("the running observer is another version")
            .hint("Restart it.")
    }
}
