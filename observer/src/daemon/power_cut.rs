//! Gives a gap to the sessions that a power cut may have taken whole.
//!
//! No reply waits long for the disk, so a session can be acknowledged and leave no record. Its
//! daemon's entry in the store names its id, and a session of that id is made to hold the gap.

use std::sync::Arc;

use anyhow::{Result, ensure};
use observer_core::{
    record::{Body, Cause, Gap, RaisedBy, Record, Start},
    verdict::Output,
};

use super::{
    shared_store::{Saved, SharedStore},
    volume::Volume,
};
use crate::{
    store::{EVERYONE, Owner},
    system::clock,
};

const LOG_LOST: &str = "the end of the store's log was lost";

/// `has_lost_commits`: the log was found to lack its end, which has the same effect.
pub fn account_for_lost_sessions(store: &SharedStore, has_lost_commits: bool) -> Result<()> {
    let entries = store.visit(|store| store.dead_recorders())?;
    if has_lost_commits && entries.is_empty() {
        let detail = format!("{LOG_LOST}; whole sessions may be missing");
        add_stand_in(store, store.new_id(), Gap::new(Cause::Interrupted, detail))?;
    }
    for entry in entries {
        let cause = if entry.recorder.is_of_this_boot() {
            has_lost_commits.then_some(LOG_LOST)
        } else {
            Some("the machine went down while the daemon ran")
        };
        if let Some(cause) = cause {
            let is_taken = store.visit(|store| store.ids())?.contains(&entry.next_id);
            let id = if is_taken { store.new_id() } else { entry.next_id };
            let since = entry.time;
            let detail = format!("{cause}; a session that began after {since:.0} may be missing");
            add_stand_in(store, id, Gap::new(Cause::Interrupted, detail))?;
        }
        store.write(|store| store.sign_out(&entry.recorder))?;
    }
    Ok(())
}

fn add_stand_in(store: &SharedStore, id: String, gap: Gap) -> Result<()> {
    let start = Start {
        at: jiff::Timestamp::now(),
        command: vec!["unrecorded".into()],
        user: EVERYONE,
        observer_version: env!("CARGO_PKG_VERSION").into(),
        ..Start::default()
    };
    let (mut volume, now) = (Volume::new(id), clock::now());
    volume.add(&Record(now, Body::Start(Arc::new(start))));
    volume.take(&Output::Gap(gap), false, RaisedBy::default);
    volume.add(&Record(now, Body::Finish { status: None }));
    let owner = Owner { user: EVERYONE, recorder: store.own.clone() };
    ensure!(volume.save(store, &owner, None)? == Saved::Stored, "the store is busy");
    Ok(())
}
