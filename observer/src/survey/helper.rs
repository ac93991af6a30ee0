//! The daemon's way to one user's helper. A question waits only so long, on the thread that asks it.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError},
    time::Duration,
};

use anyhow::{Result, anyhow};
use observer_core::{name::Name, record::Links};
use serde::de::DeserializeOwned;

use super::{
    question::{PolicyState, Question},
    spawner::Spawner,
};
use crate::system::{descriptors, dir_entry::DirEntry};

/// Within an agent's own patience, so that it still hears a reply.
pub(super) const PATIENCE: Duration = Duration::from_millis(500);
/// Starting a process can take long on a busy machine, where no file system hangs.
const STARTING_PATIENCE: Duration = Duration::from_secs(3);
const MAX_ANSWER: u64 = 64 << 20;
const MAX_IDLE_CHANNELS: usize = 4;

/// The process is started at the first question, again if it has ended, and ends when this is dropped.
pub struct Helper {
    spawner: Arc<Spawner>,
    /// The socket that vouches for the user.
    client: OwnedFd,
    user: u32,
    sockets: Mutex<Sockets>,
    start: Once,
}

#[derive(Default)]
struct Sockets {
    control: Option<OwnedFd>,
    idle: Vec<UnixStream>,
}

impl Helper {
    pub fn new(spawner: Arc<Spawner>, client: OwnedFd, user: u32) -> Self {
        Self { spawner, client, user, sockets: Mutex::default(), start: Once::new() }
    }

    pub fn entries(&self, paths: Vec<Name>) -> Result<Vec<DirEntry>> {
        self.ask(&Question::Entries(paths), PATIENCE)
    }

    pub fn real_paths(&self, paths: Vec<Name>) -> Result<Vec<Name>> {
        self.ask(&Question::RealPaths(paths), PATIENCE)
    }

    pub fn links(&self, paths: Vec<Name>) -> Result<Links> {
        Ok(self.ask::<Vec<_>>(&Question::Links(paths), PATIENCE)?.into_iter().collect())
    }

    pub fn policy(&self, file: &Path) -> Result<PolicyState> {
        self.ask(&Question::Policy(file.into()), PATIENCE)
    }

    fn sockets(&self) -> MutexGuard<'_, Sockets> {
        self.sockets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        question: &Question,
        patience: Duration,
    ) -> Result<T> {
        let nothing = Question::RealPaths(Vec::new());
        self.start.call_once(|| _ = self.put::<Vec<Name>>(&nothing, STARTING_PATIENCE));
        self.put(question, patience)
    }

    fn put<T: DeserializeOwned>(&self, question: &Question, patience: Duration) -> Result<T> {
        let mut line = serde_json::to_vec(question)?;
        line.push(b'\n');
        let is_late = |error: &io::Error| error.kind() == ErrorKind::WouldBlock;
        let answer = match self.exchange(&line, patience) {
            // The helper may have ended since its last answer.
            Err(error) if !is_late(&error) => {
                self.sockets().idle.clear();
                self.exchange(&line, patience)
            }
            answer => answer,
        };
        let answer = answer.map_err(|error| {
            let cause = if is_late(&error) {
                "gave no answer in time, as when a file system hangs"
            } else {
                "could not run; the observer's log says why"
            };
            anyhow!("the helper that looks at the user's files {cause}")
        })?;
        Ok(serde_json::from_slice(&answer)?)
    }

    /// For a question whose answer is not a line. The channel is not used again.
    pub(super) fn stream(&self, question: &Question, patience: Duration) -> Result<UnixStream> {
        let mut channel = self.channel()?;
        channel.set_read_timeout(Some(patience))?;
        channel.write_all(&[serde_json::to_vec(question)?, b"\n".into()].concat())?;
        Ok(channel)
    }

    fn exchange(&self, question: &[u8], patience: Duration) -> io::Result<Vec<u8>> {
        let (channel, mut answer) = (self.channel()?, Vec::new());
        channel.set_read_timeout(Some(patience))?;
        (&channel).write_all(question)?;
        BufReader::new((&channel).take(MAX_ANSWER)).read_until(b'\n', &mut answer)?;
        if !answer.ends_with(b"\n") {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let idle = &mut self.sockets().idle;
        idle.extend((idle.len() < MAX_IDLE_CHANNELS).then_some(channel));
        Ok(answer)
    }

    fn channel(&self) -> io::Result<UnixStream> {
        let mut sockets = self.sockets();
        if let Some(idle) = sockets.idle.pop() {
            return Ok(idle);
        }
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(PATIENCE))?;
        let offer = |control: &OwnedFd| descriptors::send(control.as_fd(), 0, &[theirs.as_fd()]);
        match sockets.control.as_ref().map(offer) {
            Some(Ok(())) => {}
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => return Err(error),
            _ => {
                offer(sockets.control.insert(self.spawner.spawn(self.client.as_fd(), self.user)?))?
            }
        }
        Ok(ours)
    }
}
