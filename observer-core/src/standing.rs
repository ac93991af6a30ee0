//! Whether a finding still asks for attention.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    name::Escaped,
    record::{State, Triage},
    remedy::Remedy,
    words,
};

/// A finding was closed when it had `count` effects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Closed {
    pub triage: Arc<Triage>,
    pub count: u64,
}

/// A finding that grows after it was closed is open again: nobody has seen the rest.
pub fn state(count: u64, remedy: &Remedy, closed: Option<&Closed>) -> State {
    match closed {
        Some(closed) if count <= closed.count => closed.triage.state,
        _ if remedy.lost().is_some_and(|lost| remedy.restored() >= lost) => State::Restored,
        _ => State::Open,
    }
}

/// Who closed it, when and why, in words that are safe to print. `None` for one that is simply open.
pub fn in_words(
    state: State,
    closed: Option<&Closed>,
    when: impl Fn(jiff::Timestamp) -> String,
) -> Option<String> {
    let Some(Closed { triage, .. }) = closed else {
        return (state != State::Open).then(|| state.to_string());
    };
    let who = triage
        .name
        .as_ref()
        .map_or(format!("user {}", triage.user), |name| words::name(name.as_bytes(), 64));
    let time = triage.time.map(|time| format!(" on {}", when(time))).unwrap_or_default();
    let note = triage.note.as_ref().map(|note| format!(": {}", Escaped(note))).unwrap_or_default();
    let again = if state == triage.state {
        String::new()
    } else {
        format!("{state}, as it grew after it was ")
    };
    Some(format!("{again}{} by {who}{time}{note}", triage.state))
}
