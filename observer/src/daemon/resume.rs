//! Goes on with the sessions that an earlier daemon left unfinished.

use std::sync::Arc;

use anyhow::Result;
use observer_core::{
    policy::Policy,
    record::{Body, Cause, FORMAT, Gap, PolicyText, Record},
};

use super::{
    checkpoint::Checkpoint, key_file, policies::SessionPolicy, session::Session,
    sessions::Sessions, writer::Beginning,
};
use crate::{
    sensor::role,
    store::{self, Listing, Selection, Store},
    system::clock,
};

/// Most sessions have the same policy, which is slow to parse.
fn parsed(text: &Arc<PolicyText>, known: &mut Vec<SessionPolicy>) -> Result<SessionPolicy> {
    if let Some(policy) = known.iter().find(|policy| policy.text == *text) {
        return Ok(policy.clone());
    }
    let policy = SessionPolicy {
        rules: Arc::new(Policy::from_text(text)?),
        text: text.clone(),
        layer: None,
    };
    known.push(policy.clone());
    Ok(policy)
}

/// From its latest checkpoint on. Its writer reads the whole of it, while the daemon answers.
fn recall(
    session: &mut Session,
    store: &Store,
    listing: &Listing,
    policies: &mut Vec<SessionPolicy>,
) -> Result<()> {
    let mut note = |record: Record| {
        if let Body::Policy(text) = &record.1 {
            session.policy = SessionPolicy { layer: None, ..parsed(text, policies)? };
        }
        session.note(&record);
        Ok(())
    };
    let checkpoint = store.checkpoint(listing)?;
    let unpacked =
        checkpoint.and_then(|(packed, after)| Some((Checkpoint::unpack(&packed).ok()?, after)));
    let (records, after) = unpacked.unwrap_or_default();
    records.into_iter().try_for_each(&mut note)?;
    store::read_records(&mut &*store, listing, &mut (after + 1), false, note)
}

impl Sessions {
    pub fn resume_all(&mut self, store: &Store) -> Result<()> {
        let mut policies = vec![self.policy.clone()];
        let listings = store.sessions(&Selection::default())?;
        for listing in &listings {
            if listing.recorder.is_daemon
                && !listing.summary.finished
                && !listing.is_running
                && listing.records > 0
                && let Err(error) = self.resume(store, listing, &mut policies)
            {
                log::warn!("cannot take up session {}: {error:#}", listing.id);
            }
        }
        let is_open = |id: &str| {
            self.is_recording(id) || listings.iter().any(|other| other.is_running && other.id == id)
        };
        key_file::erase_all_but(store, is_open);
        Ok(())
    }

    fn resume(
        &mut self,
        store: &Store,
        listing: &Listing,
        policies: &mut Vec<SessionPolicy>,
    ) -> Result<()> {
        let masker = key_file::recall(store, listing)?;
        let writer =
            self.start_writer(Beginning::Stored(Box::new(listing.clone())), listing.user, &masker)?;
        let mut session = Session::new(listing.id.clone(), masker, writer);
        recall(&mut session, store, listing, policies)?;
        session.remind_writer();
        session.has_agent |= listing.summary.has_agent();
        let (stopped, is_same_boot) = (session.roster.latest, listing.recorder.is_of_this_boot());
        let away = clock::now().saturating_sub(stopped) / 1_000_000;
        let detail = if is_same_boot {
            format!(
                "the daemon stopped, and nothing was seen for up to {}.{:03} s",
                away / 1000,
                away % 1000
            )
        } else {
            "the machine went down before the session ended".into()
        };
        session.add(Record(stopped, Body::Gap(Gap::new(Cause::Interrupted, detail))));
        let (tree, agents) = (self.new_tree()?, session.roster.agents.clone());
        for (&agent, record) in &agents {
            session.add(Record(stopped, Body::Silence { agent }));
            if let Some(name) = session.policy.rules.call_variable(&record.name) {
                self.tracer.read_variable(tree, name)?;
            }
        }
        let mut roots = Vec::new();
        let known: Vec<_> = session.roster.actors().copied().collect();
        for &actor in &known {
            let role = if agents.contains_key(&actor.pid) { role::MARKS } else { 0 };
            if is_same_boot && self.adopt(tree, actor, role) {
                roots.push(actor.pid);
            } else {
                session.add(Record(stopped, Body::Exit { pid: actor.pid }));
            }
        }
        // A session keeps the format that it began in.
        if listing.format < FORMAT && !roots.is_empty() {
            session.roll_over(self.store.new_id(), clock::now());
            session.add_gap(
                Cause::Interrupted,
                "it continues a session that an upgrade of the daemon interrupted",
            );
        }
        self.open.insert(tree, session);
        self.adopt_descendants(tree, &roots, listing.user);
        if is_same_boot {
            self.adopt_orphans(tree, &known, stopped, listing.user);
        }
        self.session(tree)?.ask(super::writer::Task::Save);
        Ok(())
    }
}
