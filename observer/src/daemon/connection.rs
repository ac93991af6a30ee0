//! One client: its messages in turn, within limits that keep it from harming any other.

use std::{
    cell::RefCell,
    collections::HashMap,
    os::fd::{AsFd, AsRawFd},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::socket::{Shutdown, shutdown};
use observer_core::protocol::{Message, Reply};
use tokio::{
    io::AsyncWriteExt,
    net::UnixStream,
    sync::Semaphore,
    time::{Instant, timeout},
};

use super::{handle::Daemon, lines::Lines, peer::Peer};

const CONNECTIONS_OF_USER: usize = 512;
const CONNECTIONS_OF_PROCESS: usize = 16;
const TIME_TO_SPEAK: Duration = Duration::from_secs(10);
const TIME_TO_LISTEN: Duration = Duration::from_secs(5);
const BURST: f64 = 20_000.0;
const MESSAGES_A_SECOND: f64 = 2_000.0;
/// What a refused message counts as.
const COST_OF_REFUSAL: f64 = 100.0;

/// What one user's connections share.
pub struct Allowance {
    connections: RefCell<HashMap<u32, usize>>,
    long_lines: Semaphore,
    long_commands: Semaphore,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            connections: RefCell::default(),
            long_lines: Semaphore::new(4),
            long_commands: Semaphore::new(2),
        }
    }
}

struct Connection {
    lines: Lines,
    peer: Peer,
    allowance: Rc<Allowance>,
    daemon: Daemon,
}

pub async fn serve(stream: UnixStream, mut peer: Peer, allowance: Rc<Allowance>, daemon: Daemon) {
    let Ok(socket) = stream.as_fd().try_clone_to_owned() else { return };
    let pid = peer.pid;
    peer.socket = Some(socket);
    *allowance.connections.borrow_mut().entry(pid).or_default() += 1;
    let mut connection = Connection { lines: Lines::new(stream), peer, allowance, daemon };
    if let Err(reason) = connection.converse().await {
        connection.reply(&Reply::refusal(&reason)).await.ok();
    }
    // The user's helper may hold the socket for longer.
    shutdown(connection.lines.stream.as_raw_fd(), Shutdown::Both).ok();
    connection.daemon.sessions().disconnected(&connection.peer);
    let mut connections = connection.allowance.connections.borrow_mut();
    connections.entry(pid).and_modify(|count| *count -= 1);
    connections.retain(|_, count| *count > 0);
}

impl Connection {
    /// An error is the reason that the client is cut off.
    async fn converse(&mut self) -> Result<()> {
        {
            let open = self.allowance.connections.borrow();
            let (own, all) =
                (open.get(&self.peer.pid).copied().unwrap_or(0), open.values().sum::<usize>());
            ensure!(
                own <= CONNECTIONS_OF_PROCESS && all <= CONNECTIONS_OF_USER,
                "too many connections"
            );
        }
        let (mut credit, mut counted, mut patience) = (BURST, Instant::now(), TIME_TO_SPEAK);
        loop {
            let next = timeout(patience, self.lines.next(&self.allowance.long_lines)).await;
            let Some((sender, line)) =
                next.map_err(|_| anyhow!("too slow: no message within 10 seconds"))??
            else {
                return Ok(());
            };
            patience = Duration::MAX;
            let began = Instant::now();
            let message = serde_json::from_slice(&line);
            let precedes_tool = matches!(
                message,
                Ok(Message::Hello(_) | Message::Call(_) | Message::Decision { .. })
            );
            let result = match message {
                Err(error) if !error.is_data() => bail!("malformed message: {error}"),
                Err(error) => Err(error).context("malformed message"),
                Ok(message) if sender == self.peer.pid => {
                    self.daemon.handle(&mut self.peer, message, &self.allowance.long_commands).await
                }
                Ok(message) => self.daemon.sessions().report_by_another(sender, &message),
            };
            // The sender will try again on a new connection.
            if self.peer.is_turned_away() {
                return result.map(drop);
            }

            credit = BURST.min(credit + MESSAGES_A_SECOND * (began - counted).as_secs_f64());
            credit -= if result.is_ok() || self.peer.is_nested() { 1.0 } else { COST_OF_REFUSAL };
            counted = began;
            ensure!(
                credit >= 0.0,
                "flooding: over 2,000 messages a second, or too many that are refused"
            );
            let sent = self.reply(&result.unwrap_or_else(|error| Reply::refusal(&error))).await;
            if sent.is_err() && precedes_tool {
                self.daemon.sessions().note_giving_up(&self.peer);
            }
            sent?;
            tokio::task::yield_now().await;
        }
    }

    async fn reply(&mut self, reply: &Reply) -> Result<()> {
        let mut line = serde_json::to_vec(reply)?;
        line.push(b'\n');
        line.append(&mut self.peer.attached);
        let sent = timeout(TIME_TO_LISTEN, self.lines.stream.write_all(&line)).await;
        Ok(sent.map_err(|_| anyhow!("too slow: the reply was not read within 5 seconds"))??)
    }
}
