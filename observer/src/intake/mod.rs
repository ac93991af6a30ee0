//! The socket that agents report to.

pub mod protocol;

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};

use self::protocol::{MAX_LINE, Reply};
use crate::recorder::{Peer, Shared};

pub const SOCKET_VARIABLE: &str = "OBSERVER_SOCKET";

/// Anyone may connect: what they may do is decided by who the kernel says they are.
pub fn listen(socket: &Path) -> Result<UnixListener> {
    let listener = UnixListener::bind(socket)
        .with_context(|| format!("cannot listen on {}", socket.display()))?;
    fs::set_permissions(socket, fs::Permissions::from_mode(0o666))?;
    Ok(listener)
}

pub async fn serve(listener: UnixListener, recorder: Shared) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::task::spawn_local(converse(stream, recorder.clone()))),
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(stream: UnixStream, recorder: Shared) {
    let Some(pid) = stream.peer_cred().ok().and_then(|peer| peer.pid()) else { return };
    let mut peer = Peer::new(pid.cast_unsigned());
    let mut stream = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        let read = (&mut stream).take(MAX_LINE as u64 + 1).read_until(b'\n', &mut line).await;
        let is_oversized = line.len() > MAX_LINE;
        let result = match read {
            Ok(0) | Err(_) => break,
            Ok(_) if is_oversized => Err(anyhow!("the line is over the limit of 8 MiB")),
            Ok(_) => serde_json::from_slice(&line)
                .context("malformed message")
                .and_then(|message| recorder.borrow_mut().report(&mut peer, message)),
        };
        let mut reply = serde_json::to_vec(&result.unwrap_or_else(|error| Reply::refusal(&error)))
            .unwrap_or_default();
        reply.push(b'\n');
        if stream.write_all(&reply).await.is_err() || is_oversized {
            break;
        }
    }
    recorder.borrow_mut().disconnected(&peer);
}
