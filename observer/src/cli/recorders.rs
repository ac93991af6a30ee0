//! The running observers that a command must reckon with before it changes anything.

use anyhow::{Result, anyhow};
use observer_core::hint::Hint;

use crate::{
    client::{
        Client,
        request::{Request, Status},
    },
    store::Selection,
    view::source::Source,
};

/// Fails if one of them is watching this process. `deed` is what a watched process cannot do.
pub fn unless_watched(source: &mut Source, deed: &str) -> Result<Vec<Client>> {
    let mut recorders = all(source)?;
    for recorder in &mut recorders {
        if recorder.ask::<Status>(Request::Status)?.is_watched {
            let refusal = anyhow!("a watched process cannot {deed}");
            return Err(refusal.hint("Run this from a terminal outside the agent."));
        }
    }
    Ok(recorders)
}

/// Every observer that could be watching this process, or recording that user's sessions.
fn all(source: &mut Source) -> Result<Vec<Client>> {
    let running =
        source.sessions(Selection::default())?.into_iter().filter(|session| session.is_running);
    let mut sockets: Vec<_> = running
        .map(|session| session.recorder.socket)
        .chain(crate::client::known_sockets())
        .collect();
    sockets = sockets.into_iter().filter_map(|socket| socket.canonicalize().ok()).collect();
    sockets.sort();
    sockets.dedup();
    sockets.iter().filter_map(|socket| Client::connect(socket).transpose()).collect()
}
