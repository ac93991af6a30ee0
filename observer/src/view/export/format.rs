//! The formats, and which writer each has.

use std::io::Write;

use anyhow::Result;
use observer_core::summary::Summary;

use super::{html, job::Job, jsonl, markdown, ocsf, otlp, perfetto};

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

impl Format {
    /// How often this format reads the session's records, for a progress bar.
    pub fn passes(self) -> u64 {
        if matches!(self, Self::Html | Self::Markdown) { 1 } else { 2 }
    }

    /// Gives `answer` the summary before anything is written.
    pub fn write(
        self,
        out: &mut impl Write,
        job: &mut Job,
        answer: impl FnOnce(&Summary),
    ) -> Result<()> {
        let mut digest = html::Digest::default();
        let excerpt = job.first_pass(|judged| {
            if self == Self::Html {
                digest.add(judged);
            }
        })?;
        answer(&excerpt.report.tally.summary);
        match self {
            Self::Jsonl => jsonl::write(out, job, &excerpt)?,
            Self::Html => html::write(out, &excerpt, &digest)?,
            Self::Markdown => markdown::write(out, &excerpt)?,
            Self::Ocsf => ocsf::write(out, job, &excerpt)?,
            Self::Otlp => otlp::write(out, job, &excerpt)?,
            Self::Perfetto => perfetto::write(out, job, &excerpt)?,
        }
        Ok(out.flush()?)
    }
}
