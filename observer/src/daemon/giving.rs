//! Gives kept content to its user, and records what became of it.

use std::{
    io::{Read, Seek, SeekFrom},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use observer_core::record::{Body, Recovery, Step};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};

use super::{handle::Daemon, peer::Peer, writer::Task};
use crate::{
    client::request::{PORTION, Portion},
    store::{BundleName, Listing, Selection, Shelf},
};

const PATIENCE: Duration = Duration::from_secs(5);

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
        let saved = self.sessions().open.values_mut().find(|open| open.id == id).map(|open| {
            open.add_now(Body::Recovery(recovery.clone()));
            open.ask(Task::Save)
        });
        if let Some(saved) = saved {
            return timeout(PATIENCE, saved).await.map_or(Ok(()), |saved| saved?);
        }
        // One that has just ended may have records still to store.
        let deadline = Instant::now() + PATIENCE;
        while self.sessions().is_recording(&id) && Instant::now() < deadline {
            sleep(Duration::from_millis(5)).await;
        }
        self.read(move |store| {
            let session = store.sessions(&Selection::starting_with(&id))?.pop();
            let session =
                session.filter(|own| !own.is_running).context("it is still being recorded")?;
            store.note_recovery(&session, recovery.clone())
        })
        .await?;
        self.sessions().store.changes.send_modify(|count| *count += 1);
        Ok(())
    }
}
