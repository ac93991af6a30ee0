//! The two passes that an export makes over a session.

use anyhow::Result;
use observer_core::verdict::{Judged, Output};

use super::{
    excerpt::Excerpt,
    selection::{Filters, Selection},
};
use crate::{
    store::{Batches, Listing},
    view::reader::{self, Verdicts},
};

pub struct Job<'a> {
    pub source: &'a mut dyn Batches,
    pub session: &'a Listing,
    pub verdicts: &'a Verdicts,
    pub filters: &'a Filters,
}

impl<'a> Job<'a> {
    /// `visit` sees the effects that the filters leave.
    pub(super) fn first_pass(&mut self, mut visit: impl FnMut(&Judged)) -> Result<Excerpt<'a>> {
        let mut selection = Selection::new(self.filters);
        let report = reader::whole(self.source, self.session, self.verdicts, |report, output| {
            if let (true, Output::Effect(judged)) = (selection.take(report, output), output) {
                visit(judged);
            }
            Ok(())
        })?;
        Ok(Excerpt { report, selection })
    }

    /// The second pass. Of the effects, `visit` sees only those that the filters leave.
    pub(super) fn stream(
        &mut self,
        excerpt: &Excerpt,
        mut visit: impl FnMut(&Output) -> Result<()>,
    ) -> Result<()> {
        let read = reader::whole(self.source, self.session, self.verdicts, |report, output| {
            // The first pass has made the report that counts.
            report.trim(0);
            match output {
                Output::Effect(judged) if !excerpt.selection.passes(report, judged) => Ok(()),
                output => visit(output),
            }
        });
        read.map(drop)
    }

    pub(super) fn effects(
        &mut self,
        excerpt: &Excerpt,
        mut visit: impl FnMut(&Judged) -> Result<()>,
    ) -> Result<()> {
        self.stream(excerpt, |output| match output {
            Output::Effect(judged) => visit(judged),
            _ => Ok(()),
        })
    }
}
