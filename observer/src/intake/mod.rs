//! The socket that agents report to.

mod lines;
pub mod protocol;

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use tokio::{
    io::AsyncWriteExt,
    net::{UnixListener, UnixStream},
};

use self::protocol::Reply;
use crate::recorder::{Peer, Shared};

pub const SOCKET_VARIABLE: &str = "OBSERVER_SOCKET";

/// Anyone may connect: what they may do is decided by who the kernel says they are.
pub fn listen(socket: &Path) -> Result<UnixListener> {
    let listener = UnixListener::bind(socket)
        .with_context(|| format!("cannot listen on {}", socket.display()))?;
    nix::sys::socket::setsockopt(&listener, nix::sys::socket::sockopt::PassCred, &true)?;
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
    let (mut lines, permits) = (lines::Lines::new(stream), tokio::sync::Semaphore::new(1));
    loop {
        let next = lines.next(&permits).await;
        let is_cut_off = next.is_err();
        let result = match next {
            Ok(None) => break,
            Ok(Some((sender, _))) if sender != pid.cast_unsigned() => {
                Err(anyhow!("this connection is another process's"))
            }
            Ok(Some((_, line))) => serde_json::from_slice(&line)
                .context("malformed message")
                .and_then(|message| recorder.borrow_mut().report(&mut peer, message)),
            Err(error) => Err(error),
        };
        let mut reply = serde_json::to_vec(&result.unwrap_or_else(|error| Reply::refusal(&error)))
            .unwrap_or_default();
        reply.push(b'\n');
        if lines.stream.write_all(&reply).await.is_err() || is_cut_off {
            break;
        }
    }
    recorder.borrow_mut().disconnected(&peer);
}
