//! OCSF events, one a line.

use std::io::Write;

use anyhow::Result;

use super::{excerpt::Excerpt, job::Job};
use crate::view::{json::write_line, ocsf};

pub(super) fn write(out: &mut impl Write, job: &mut Job, excerpt: &Excerpt) -> Result<()> {
    let events =
        ocsf::Events { report: &excerpt.report, filter: excerpt.selection.description.as_deref() };
    job.effects(excerpt, |judged| Ok(write_line(out, &ocsf::activity(events, judged))?))?;
    for finding in excerpt.findings() {
        write_line(out, &ocsf::detection(events, finding, false))?;
    }
    for (index, gap) in excerpt.report.tally.gaps.iter().enumerate() {
        write_line(out, &ocsf::gap(events, index, gap))?;
    }
    Ok(())
}
