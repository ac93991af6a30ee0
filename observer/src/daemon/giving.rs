//! Gives kept content to its user, and records what became of it.

use std::{
    io::{Read, Seek, SeekFrom},
    sync::Arc,
};

use anyhow::{Result, ensure};

use observer_core::record::{Body, Recovery, Step};
use tokio::task::spawn_blocking;

use super::{handle::Daemon, peer::Peer};
use crate::{
    client::request::{PORTION, Portion},
    store::{BundleName, Listing, Shelf},
};

impl Daemon {
    /// An agent must neither read what it has destroyed, nor cover that up.
    fn shelf_for(&self, peer: &Peer) -> Result<Shelf> {
        let sessions = self.sessions();
        ensure!(sessions.tracer.member(peer.pid).is_none(), "a watched process cannot restore");
        Ok(Shelf::of(&sessions.store.folder))
    }

    pub(super) async fn bundles(&self, peer: &Peer, session: Listing) -> Result<Vec<BundleName>> {
        let shelf = self.shelf_for(peer)?;
        Ok(spawn_blocking(move || shelf.names(session.user, &session.id)).await?)
    }

    pub(super) async fn portion(
        &self,
        peer: &mut Peer,
        session: Listing,
        name: BundleName,
        offset: u64,
    ) -> Result<Portion> {
        let shelf = self.shelf_for(peer)?;
        let read = move || {
            let (mut file, mut bytes) =
                (shelf.open(session.user, &session.id, name)?, Vec::with_capacity(PORTION));
            let length = file.metadata()?.len();
            file.seek(SeekFrom::Start(offset.min(length)))?;
            file.take(PORTION as u64).read_to_end(&mut bytes)?;
            anyhow::Ok((length, bytes))
        };
        let length;
        (length, peer.attached) = spawn_blocking(read).await??;
        Ok(Portion { length, bytes: peer.attached.len() })
    }

    pub(super) async fn recover(
        &self,
        peer: &Peer,
        session: Listing,
        recovery: Arc<Recovery>,
    ) -> Result<()> {
        let (shelf, id) = (self.shelf_for(peer)?, session.id.clone());
        ensure!(
            matches!(recovery.step, Step::Restored | Step::Forgotten),
            "that is not for a client to say"
        );
        if recovery.step == Step::Forgotten {
            let which = recovery.clone();
            spawn_blocking(move || shelf.forget(session.user, &session.id, &which)).await??;
        }
        self.append(id, Body::Recovery(recovery)).await
    }
}
