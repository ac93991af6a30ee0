//! Writes a session out. A first pass over its records gives the answer, which comes first in every
//! format; a second streams the effects, so that they need not be kept.

mod compare;
mod html;
mod jsonl;
mod markdown;
mod ocsf;
mod otlp;
mod perfetto;
mod selection;
mod spool;

use std::{io::Write, sync::Arc};

use anyhow::Result;
use observer_core::{
    policy::Policy,
    summary::Summary,
    verdict::{Judged, Output},
};

use self::selection::Selection;
use crate::{
    store::{Batches, Listing},
    view::{
        replay,
        report::{CallRow, Finding, Report},
    },
};

pub use self::{compare::first_altered_line, selection::Filters};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Everything, one JSON object a line; it can be read back
    Jsonl,
    /// One page for a reviewer, which opens offline
    Html,
    /// A short summary, for a pull request
    Markdown,
    /// OCSF events, one a line
    Ocsf,
    /// OpenTelemetry spans, in OTLP/JSON
    Otlp,
    /// Chrome trace JSON
    Perfetto,
}

pub struct Job<'a> {
    pub source: &'a mut dyn Batches,
    pub session: &'a Listing,
    pub policy: Option<Arc<Policy>>,
    pub filters: &'a Filters,
}

/// The whole session's report, and the part of it that the filters leave.
struct View<'a> {
    report: Report,
    selection: Selection<'a>,
}

impl Format {
    /// How often it reads the session's records, for the most part.
    pub fn passes(self) -> u64 {
        if matches!(self, Self::Html | Self::Markdown) { 1 } else { 2 }
    }
}

impl<'a> Job<'a> {
    /// Gives `answer` the summary before anything is written.
    pub fn write(
        &mut self,
        format: Format,
        out: &mut impl Write,
        answer: impl FnOnce(&Summary),
    ) -> Result<()> {
        let mut digest = html::Digest::default();
        let view = self.survey(|judged| {
            if format == Format::Html {
                digest.add(judged);
            }
        })?;
        answer(&view.report.summary);
        match format {
            Format::Jsonl => jsonl::write(out, self, &view)?,
            Format::Html => html::write(out, &view, &digest)?,
            Format::Markdown => markdown::write(out, &view)?,
            Format::Ocsf => ocsf::write(out, self, &view)?,
            Format::Otlp => otlp::write(out, self, &view)?,
            Format::Perfetto => perfetto::write(out, self, &view)?,
        }
        Ok(out.flush()?)
    }

    fn survey(&mut self, mut visit: impl FnMut(&Judged)) -> Result<View<'a>> {
        let mut selection = Selection::new(self.filters);
        let report = replay::whole(
            self.source,
            Report::full(&self.session.id),
            self.session,
            self.policy.clone(),
            |report, output| {
                if let (true, Output::Effect(judged)) = (selection.take(report, output), output) {
                    visit(judged);
                }
                Ok(())
            },
        )?;
        selection.check(&report)?;
        Ok(View { report, selection })
    }

    /// The second pass. Of the effects, `visit` sees only those that the filters leave.
    fn stream(&mut self, view: &View, mut visit: impl FnMut(&Output) -> Result<()>) -> Result<()> {
        replay::whole(
            self.source,
            Report::brief(&self.session.id),
            self.session,
            self.policy.clone(),
            |report, output| match output {
                Output::Effect(judged) if !view.selection.passes(report, judged) => Ok(()),
                output => visit(output),
            },
        )?;
        Ok(())
    }

    fn effects(&mut self, view: &View, mut visit: impl FnMut(&Judged) -> Result<()>) -> Result<()> {
        self.stream(
            view,
            |output| if let Output::Effect(judged) = output { visit(judged) } else { Ok(()) },
        )
    }
}

impl View<'_> {
    fn calls(&self) -> impl Iterator<Item = &CallRow> {
        self.report.calls.values().filter(|row| self.selection.has_call(&self.report, row))
    }

    /// The gravest first.
    fn findings(&self) -> Vec<&Finding> {
        let mut findings = self.report.ranked_findings();
        findings.retain(|finding| self.selection.has_finding(finding.number));
        findings
    }
}
