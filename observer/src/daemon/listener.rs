//! The socket that agents report to, and that the observer's own commands ask.

use std::{
    cell::RefCell,
    collections::HashMap,
    convert::Infallible,
    rc::{Rc, Weak},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Error, Result};
use tokio::{net::UnixListener, task::spawn_blocking, time::sleep};

use super::{
    connection::{self, Allowance},
    handle::Daemon,
    peer::Peer,
    socket::Socket,
};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How often it tries to make a removed socket again.
const TRIES: u32 = 12;

type Allowances = RefCell<HashMap<u32, Weak<Allowance>>>;

/// Listens at once. The future serves, and makes the socket again whenever it is removed. It ends
/// only if that cannot be done. Dropping it removes the socket.
pub fn serve(mut socket: Socket, daemon: Daemon) -> Result<impl Future<Output = Error>> {
    let mut listener = UnixListener::from_std(socket.listen()?)?;
    let (socket, allowances) = (Arc::new(Mutex::new(socket)), Allowances::default());
    Ok(async move {
        loop {
            listener = tokio::select! {
                never = accept(&listener, &allowances, &daemon) => match never {},
                next = next_listener(&socket) => match next {
                    Ok(next) => next,
                    Err(error) => return error,
                },
            };
        }
    })
}

async fn next_listener(socket: &Arc<Mutex<Socket>>) -> Result<UnixListener> {
    let mut failures = 0;
    loop {
        sleep(LOOK_EVERY).await;
        let socket = socket.clone();
        let renewed = spawn_blocking(move || {
            let mut socket = socket.lock().unwrap_or_else(PoisonError::into_inner);
            (!socket.is_in_place()).then(|| (socket.listen_again(), socket.path.clone()))
        });
        match renewed.await? {
            None => failures = 0,
            Some((Ok(listener), path)) => {
                log::warn!("the socket {} was removed, and is made again", path.display());
                return Ok(UnixListener::from_std(listener)?);
            }
            Some((Err(error), _)) if failures == TRIES => {
                return Err(error.context("the socket was removed"));
            }
            Some((Err(_), _)) => failures += 1,
        }
    }
}

async fn accept(listener: &UnixListener, allowances: &Allowances, daemon: &Daemon) -> Infallible {
    loop {
        let accepted =
            listener.accept().await.and_then(|(stream, _)| Ok((stream.peer_cred()?, stream)));
        match accepted {
            Ok((credentials, stream)) => {
                let peer =
                    Peer::new(credentials.pid().unwrap_or(0).cast_unsigned(), credentials.uid());
                let allowance = allowance_of(peer.uid, allowances);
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
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn allowance_of(user: u32, allowances: &Allowances) -> Rc<Allowance> {
    let mut allowances = allowances.borrow_mut();
    let allowance = allowances.get(&user).and_then(Weak::upgrade).unwrap_or_default();
    allowances.retain(|_, allowance| allowance.strong_count() > 0);
    allowances.insert(user, Rc::downgrade(&allowance));
    allowance
}
