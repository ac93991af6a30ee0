//! Where a session's records arrive on its own thread: their paths are completed, and they wait for
//! any decision that belongs before them.

use std::sync::Arc;

use observer_core::{
    judge::Prepared,
    name::Name,
    record::{Body, CallNumber, Record, SECOND, Time},
    secrets::Masker,
};

use super::{backlog::Backlog, tampering::Tampering};
use crate::{
    sensor::{Event, Resolver},
    survey::Surveyor,
    system::clock,
};

/// After the helper has given no answer, the session goes on without it for this long.
const BACK_OFF: Time = 2 * SECOND;

/// What the daemon's main thread tells it, in order.
pub enum Step {
    Event(Event),
    Record(Record, Prepared),
    /// `told` belongs at the moment `made`, as far as the records there still wait.
    Backdate {
        call: Option<CallNumber>,
        told: Body,
        made: Time,
    },
    /// Records from this moment on wait, and the rest go ahead.
    Hold(Option<Time>),
    Surveyor(Arc<Surveyor>),
}

pub struct Inbox {
    resolver: Resolver,
    pub surveyor: Option<Arc<Surveyor>>,
    unanswered_at: Option<Time>,
    masker: Masker,
    tampering: Arc<Tampering>,
    backlog: Backlog,
    held_from: Option<Time>,
}

impl Inbox {
    pub fn new(tampering: Arc<Tampering>, masker: Masker) -> Self {
        Self {
            resolver: Resolver::default(),
            surveyor: None,
            unanswered_at: None,
            masker,
            tampering,
            backlog: Backlog::default(),
            held_from: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.backlog.is_empty()
    }

    /// `deliver` gets each record once it has its place.
    pub fn take(
        &mut self,
        steps: Vec<Step>,
        mut deliver: impl FnMut(Record, Prepared, Option<&Surveyor>),
    ) {
        let Self { resolver, surveyor, unanswered_at, masker, tampering, backlog, held_from } =
            self;
        for step in &steps {
            if let Step::Surveyor(new) = step {
                *surveyor = Some(new.clone());
            }
        }
        let mut look = |paths: Vec<Name>| {
            let is_due = unanswered_at.is_none_or(|then| clock::now() > then + BACK_OFF);
            let entries = surveyor.as_ref().filter(|_| is_due).map(|own| own.helper.entries(paths));
            let failed = |_| *unanswered_at = Some(clock::now());
            entries.and_then(|entries| entries.map_err(failed).ok()).unwrap_or_default()
        };
        let events = steps.iter().filter_map(|step| match step {
            Step::Event(event) => Some(event),
            _ => None,
        });
        let (mut paths, places) = (resolver.prepare(events, &mut look), tampering.places());
        for step in steps {
            match step {
                Step::Event(event) => {
                    let (mut record, gap) = paths.complete(event);
                    if let Body::Effect(effect) = &record.1 {
                        tampering.note(effect, &places);
                    }
                    masker.mask_names_in(&mut record.1);
                    // A resumed session has no helper until its agent is back, and a gap for that.
                    let gap = gap.filter(|_| surveyor.is_some());
                    let gap = gap.map(|gap| Record(record.0, Body::Gap(gap)));
                    for record in [record].into_iter().chain(gap) {
                        backlog.push(record, Prepared::Nothing);
                    }
                }
                Step::Record(record, prepared) => backlog.push(record, prepared),
                Step::Backdate { call, told, made } => {
                    backlog.backdate(call, told, made);
                    continue;
                }
                Step::Hold(from) => *held_from = from,
                Step::Surveyor(_) => {}
            }
            while let Some((record, prepared)) = backlog.next_due(held_from.unwrap_or(Time::MAX)) {
                deliver(record, prepared, surveyor.as_deref());
            }
        }
    }
}
