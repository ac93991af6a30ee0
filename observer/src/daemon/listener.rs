//! The socket that agents report to, and that the observer's own commands ask.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    rc::{Rc, Weak},
    time::Duration,
};

use anyhow::{Context, Result};
use nix::sys::socket::{setsockopt, sockopt::PassCred};
use tokio::net::UnixListener;

use super::{
    connection::{self, Allowance},
    handle::Daemon,
    peer::Peer,
};

/// Anyone may connect: what they may do is decided by who the kernel says they are.
pub fn listen(socket: &Path) -> Result<UnixListener> {
    let listener = UnixListener::bind(socket)
        .with_context(|| format!("cannot listen on {}", socket.display()))?;
    setsockopt(&listener, PassCred, &true)?;
    fs::set_permissions(socket, fs::Permissions::from_mode(0o666))?;
    Ok(listener)
}

pub async fn serve(listener: UnixListener, daemon: Daemon) {
    let mut allowances = HashMap::<u32, Weak<Allowance>>::new();
    loop {
        let accepted =
            listener.accept().await.and_then(|(stream, _)| Ok((stream.peer_cred()?, stream)));
        match accepted {
            Ok((credentials, stream)) => {
                let peer =
                    Peer::new(credentials.pid().unwrap_or(0).cast_unsigned(), credentials.uid());
                let allowance =
                    allowances.get(&peer.uid).and_then(Weak::upgrade).unwrap_or_default();
                allowances.retain(|_, allowance| allowance.strong_count() > 0);
                allowances.insert(peer.uid, Rc::downgrade(&allowance));
                tokio::task::spawn_local(connection::serve(
                    stream,
                    peer,
                    allowance,
                    daemon.clone(),
                ));
                tokio::task::yield_now().await;
            }
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
