//! Records what a person says of a session, whether it is open or has ended.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use observer_core::record::{Body, Record, State, Triage};
use tokio::time::{Instant, sleep, timeout};

use super::{handle::Daemon, herald, peer::Peer, writer::Task};
use crate::{
    store::{Listing, Selection},
    system::{caller, clock},
};

const PATIENCE: Duration = Duration::from_secs(5);

impl Daemon {
    /// Who and when are the daemon's to say. Only root may speak for another, as under sudo.
    pub(super) async fn close_finding(
        &self,
        peer: &Peer,
        session: Listing,
        triage: Triage,
    ) -> Result<()> {
        ensure!(
            self.sessions().tracer.member(peer.pid).is_none(),
            "a watched process cannot close findings"
        );
        ensure!(
            matches!(triage.state, State::Resolved | State::Accepted)
                && triage.note.as_ref().is_none_or(|own| own.len() <= Triage::MAX_NOTE),
            "that is not for a client to say"
        );
        let user = if peer.uid == 0 { triage.user } else { peer.uid };
        let name = tokio::task::spawn_blocking(move || caller::login_name(user)).await?;
        let triage = Arc::new(Triage { user, name, time: Some(jiff::Timestamp::now()), ..triage });
        self.append(session.id.clone(), Body::Triaged(triage.clone())).await?;
        if let Some(journal) = self.sessions().store.system_journal.get() {
            journal.send(herald::of_triage(&session.id, &triage));
        }
        Ok(())
    }

    pub(super) async fn append(&self, id: String, body: Body) -> Result<()> {
        let saved = self.sessions().open.values_mut().find(|open| open.id == id).map(|open| {
            open.add_now(body.clone());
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
        let record = Record(clock::now(), body);
        self.read(move |store| {
            let session = store.sessions(&Selection::starting_with(&id))?.pop();
            let session =
                session.filter(|own| !own.is_running).context("it is still being recorded")?;
            store.add_postscript(&session, &record)
        })
        .await?;
        self.sessions().store.changes.send_modify(|count| *count += 1);
        Ok(())
    }
}
