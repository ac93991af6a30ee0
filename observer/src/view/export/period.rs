//! All the sessions since some time, and the downtime between them.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use observer_core::verdict::Judged;

use super::{excerpt::Excerpt, job::Job, selection::Filters};
use crate::{
    store::{Batches, Downtime, Listing},
    view::reader::Verdicts,
};

pub struct Period<'a> {
    pub source: &'a mut dyn Batches,
    /// Oldest first.
    pub sessions: &'a [Listing],
    pub downtimes: &'a [Downtime],
    pub since: Timestamp,
    pub verdicts: &'a Verdicts,
    pub filters: &'a Filters,
}

impl Period<'_> {
    /// Makes each session's first pass, in which `note` gathers what `visit` needs of the effects.
    /// Only one session is in memory at a time.
    pub(super) fn each<T: Default>(
        &mut self,
        note: impl Fn(&mut T, &Judged),
        mut visit: impl FnMut(&mut Job, &Excerpt, T) -> Result<()>,
    ) -> Result<()> {
        let mut has_any = false;
        for session in self.sessions {
            let mut job = Job {
                source: self.source,
                session,
                verdicts: self.verdicts,
                filters: self.filters,
            };
            let mut notes = T::default();
            let excerpt = job.first_pass(|judged| note(&mut notes, judged));
            let excerpt = excerpt.with_context(|| format!("cannot read session {}", session.id))?;
            if excerpt.selection.applies_to(&excerpt.report) {
                has_any = true;
                visit(&mut job, &excerpt, notes)?;
            }
        }
        ensure!(
            has_any || !self.filters.has_conversation(),
            "no session of that period has such a conversation"
        );
        Ok(())
    }
}
