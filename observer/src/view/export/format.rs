//! The formats, and which writer each has.

use std::{io::Write, iter};

use anyhow::Result;
use observer_core::{summary::Summary, verdict::Judged};

use super::{
    excerpt::Excerpt, html, job::Job, jsonl, markdown, ocsf, otlp, perfetto, period::Period,
    review::Review,
};
use crate::{
    system::host,
    view::{
        self,
        json::{Line, write_line},
    },
};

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
        excerpt.selection.check(&excerpt.report)?;
        answer(&excerpt.report.tally.summary);
        match self {
            Self::Jsonl => jsonl::write(out, job, &excerpt)?,
            Self::Html => html::write(out, job.session, &excerpt, &digest)?,
            Self::Markdown => markdown::write(out, &excerpt)?,
            Self::Ocsf => ocsf::write(out, job, &excerpt)?,
            Self::Otlp => {
                out.write_all(otlp::OPENING.as_bytes())?;
                otlp::write(out, job, &excerpt)?;
                out.write_all(otlp::CLOSING.as_bytes())?;
            }
            Self::Perfetto => {
                let mut file = perfetto::File::of_session(out, &excerpt)?;
                file.add(job, &excerpt)?;
                file.close(&[])?;
            }
        }
        Ok(out.flush()?)
    }

    /// Gives `answer` each session's summary.
    pub fn write_period(
        self,
        out: &mut impl Write,
        period: &mut Period,
        mut answer: impl FnMut(&Summary),
    ) -> Result<()> {
        let Period { downtimes, since, sessions, .. } = *period;
        let host = host::name();
        let mut each = |visit: &mut dyn FnMut(&mut Job, &Excerpt, &html::Digest) -> Result<()>| {
            let note = |digest: &mut html::Digest, judged: &Judged| {
                if self == Self::Html {
                    digest.add(judged)
                }
            };
            period.each(note, |job, excerpt, digest| {
                answer(&excerpt.report.tally.summary);
                visit(job, excerpt, &digest)
            })
        };
        match self {
            Self::Jsonl => {
                downtimes.iter().try_for_each(|own| write_line(out, &Line::downtime(*own)))?;
                each(&mut |job, excerpt, _| jsonl::write(out, job, excerpt))?;
            }
            Self::Html | Self::Markdown => {
                let (mut review, mut cards) =
                    (Review::new(since, downtimes), html::Cards::default());
                each(&mut |job, excerpt, digest| {
                    review.add(job.session, excerpt);
                    if self == Self::Html {
                        cards.add(excerpt, digest);
                    }
                    Ok(())
                })?;
                if self == Self::Html {
                    html::write_period(out, &review, cards)?
                } else {
                    markdown::write_period(out, &review)?
                }
            }
            Self::Ocsf => {
                downtimes
                    .iter()
                    .try_for_each(|own| write_line(out, &view::ocsf::downtime(*own, &host)))?;
                each(&mut |job, excerpt, _| ocsf::write(out, job, excerpt))?;
            }
            Self::Otlp => {
                let mut commas = iter::once("").chain(iter::repeat(","));
                out.write_all(otlp::OPENING.as_bytes())?;
                for (downtime, comma) in downtimes.iter().zip(&mut commas) {
                    write!(out, "{comma}{}", otlp::downtime(*downtime, &host))?;
                }
                each(&mut |job, excerpt, _| {
                    out.write_all(commas.next().unwrap_or_default().as_bytes())?;
                    otlp::write(out, job, excerpt)
                })?;
                out.write_all(otlp::CLOSING.as_bytes())?;
            }
            Self::Perfetto => {
                let starts = sessions
                    .iter()
                    .map(|own| own.summary.started)
                    .chain(downtimes.iter().map(|own| own.from));
                let mut file =
                    perfetto::File::of_period(out, since, starts.min().unwrap_or(since))?;
                each(&mut |job, excerpt, _| file.add(job, excerpt))?;
                file.close(downtimes)?;
            }
        }
        Ok(out.flush()?)
    }
}
