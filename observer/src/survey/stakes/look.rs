//! Looks before a call runs, for as long as the call can afford to wait. The rest is done in the background.

use std::{
    sync::{Arc, PoisonError, mpsc},
    thread,
    time::{Duration, Instant},
};

use observer_core::{
    judge::Foresight,
    name::Name,
    path,
    record::{Skipped, Time},
};
use serde::{Deserialize, Serialize};

use super::{
    hold,
    named::Named,
    scan::Scan,
    state::{Scans, Survey},
};
use crate::system::{clock, priority};

/// What is left of 50 ms is for the way there and back.
const BUDGET: Duration = Duration::from_millis(40);
/// A workspace that takes no longer is scanned before every call.
const UNNOTICED: Duration = Duration::from_micros(1200);
/// Any other is scanned again when that keeps its scans under one part in this many of the time.
const REST: u32 = 100;
const LEAST_REST: Duration = Duration::from_secs(2);
const MAX_WORKSPACES: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub struct Look {
    pub foresight: Foresight,
    /// The id of the call.
    pub call: String,
    /// A person may have been at work, so every workspace is scanned again. Nothing waits for that.
    pub is_turn: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Looked {
    /// Files that have changed, and when.
    pub changed: Vec<(Name, Time)>,
    pub skipped: Vec<Skipped>,
    pub hook_folders: Vec<Name>,
}

pub fn look(survey: &Arc<Survey>, rules: String, look: Look) -> Looked {
    let (deadline, is_turn) = (Instant::now() + BUDGET, look.is_turn);
    let ((sender, result), own) = (mpsc::channel(), survey.clone());
    // On a thread of its own, since even the survey's lock may be held for longer than the budget.
    let work = move || {
        own.state().set_rules(&rules);
        let awaited = start_scans(&own, &look);
        let mut named = Named::all_in(&look.foresight);
        hold::named(&own, &look.call, &named, &look.foresight);
        named.retain(|named| !awaited.contains(&named.path));
        Scan::named(&own, &named);
        if !is_turn {
            sender.send(wait_for(&own, &awaited, deadline)).ok();
        }
    };
    thread::Builder::new().spawn(work).ok();
    result.recv_timeout(BUDGET + Duration::from_millis(2)).unwrap_or_default()
}

/// Returns the workspaces whose scans the call should wait for.
fn start_scans(survey: &Arc<Survey>, Look { foresight, is_turn, .. }: &Look) -> Vec<Name> {
    let mut state = survey.state();
    for workspace in foresight.workspaces.iter().take(MAX_WORKSPACES) {
        let is_covered =
            state.scans.keys().any(|known| known != workspace && path::is_within(known, workspace));
        // A folder inside another workspace is scanned with that, unless it is a repository that it skips.
        let is_own = !is_covered
            || (!state.roots.contains_key(workspace) && workspace.as_path().join(".git").exists());
        if is_own && !state.scans.contains_key(workspace) {
            // The one that was scanned longest ago is scanned again if a call comes back to it.
            let resting = state.scans.iter().filter(|(_, scans)| !scans.is_running);
            let oldest = resting.min_by_key(|(_, scans)| scans.latest).map(|(own, _)| own.clone());
            oldest
                .filter(|_| state.scans.len() >= MAX_WORKSPACES)
                .map(|own| state.scans.remove(&own));
            state.scans.insert(workspace.clone(), Scans::default());
        }
    }
    let (mut awaited, now) = (Vec::new(), clock::now());
    for (workspace, scans) in &mut state.scans {
        if !is_turn && !foresight.workspaces.iter().any(|own| path::is_within(workspace, own)) {
            continue;
        }
        let removes_all = foresight.removed.iter().any(|(path, _)| path == workspace);
        let (is_urgent, is_due) = match scans.latest {
            None => (true, !scans.is_running),
            Some((ended, took)) => {
                let rested = Duration::from_nanos(now.saturating_sub(ended));
                let is_urgent =
                    took <= UNNOTICED || (took <= BUDGET && (foresight.is_sweeping || removes_all));
                (is_urgent, is_urgent || *is_turn || rested > LEAST_REST.max(took * REST))
            }
        };
        if is_due && (is_urgent || *is_turn || !scans.is_running) {
            begin(survey, workspace, scans);
        }
        if scans.is_running
            && !is_turn
            && (!scans.was_awaited || (is_urgent && scans.latest.is_some()))
            && (is_urgent || !is_due)
        {
            scans.was_awaited = true;
            awaited.push(workspace.clone());
        }
        scans.was_awaited |= !is_turn;
    }
    awaited
}

fn begin(survey: &Arc<Survey>, workspace: &Name, scans: &mut Scans) {
    (scans.is_wanted, scans.was_awaited) = (true, false);
    if scans.is_running {
        return;
    }
    let (survey, workspace) = (survey.clone(), workspace.clone());
    let is_long = scans.latest.is_some_and(|(_, took)| took > BUDGET);
    let work = move || {
        priority::for_background(is_long);
        loop {
            let mut state = survey.state();
            let Some(scans) = state.scans.get_mut(&workspace) else { return };
            // Nobody else holds the survey once its session has ended.
            scans.is_running =
                std::mem::take(&mut scans.is_wanted) && Arc::strong_count(&survey) > 1;
            if !scans.is_running {
                drop(state);
                survey.scan_ended.notify_all();
                return hold::histories(&survey, &[]);
            }
            drop(state);
            let began = Instant::now();
            let hook_folder = Scan::workspace(&survey, &workspace);
            let latest = Some((clock::now(), began.elapsed()));
            let note =
                |scans: &mut Scans| (scans.latest, scans.hook_folder) = (latest, hook_folder);
            survey.state().scans.entry_ref(&workspace).and_modify(note);
        }
    };
    scans.is_running = thread::Builder::new().name("scan".into()).spawn(work).is_ok();
}

fn wait_for(survey: &Survey, workspaces: &[Name], deadline: Instant) -> Looked {
    let left = deadline.saturating_duration_since(Instant::now());
    let waited = survey.scan_ended.wait_timeout_while(survey.state(), left, |state| {
        workspaces.iter().any(|own| state.scans.get(own).is_some_and(|scans| scans.is_running))
    });
    let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
    // Past the deadline nobody hears the answer, and the next call should.
    if Instant::now() > deadline + Duration::from_millis(1) {
        return Looked::default();
    }
    let skipped: Vec<_> = state.skipped.difference(&state.told).cloned().collect();
    state.told.extend(skipped.iter().cloned());
    let changed = std::mem::take(&mut state.news).into_iter().map(|(time, path)| (path, time));
    let hook_folders = state.scans.values().filter_map(|scans| scans.hook_folder.clone()).collect();
    Looked { changed: changed.collect(), skipped, hook_folders }
}
