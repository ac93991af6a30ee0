//! JSON Lines: every verdict, and then the records that they were reached from.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{excerpt::Excerpt, job::Job};
use crate::{
    store::{Span, archive::Chain},
    view::json::{self, Line, write_line},
};

struct Hashing<W> {
    out: W,
    hasher: blake3::Hasher,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub(super) fn write(out: &mut impl Write, job: &mut Job, excerpt: &Excerpt) -> Result<()> {
    let flags = excerpt.selection.description.as_deref().into_iter();
    let judging = excerpt.report.rejudged.as_ref();
    let judging =
        judging.map(|how| if how.policy_file.is_some() { "--policy" } else { "--rejudge" });
    let flags = flags.chain(judging).collect::<Vec<_>>().join(" ");
    let (report, filter) =
        (&excerpt.report, Some(flags.as_str()).filter(|flags| !flags.is_empty()));
    let out =
        &mut BufWriter::with_capacity(1 << 16, Hashing { out, hasher: blake3::Hasher::new() });
    write_line(out, &Line::session(json::Session::new(report, filter)))?;
    excerpt
        .calls()
        .try_for_each(|row| write_line(out, &Line::Call(Box::new(json::Call::new(report, row)))))?;
    for (time, change) in report
        .modes
        .iter()
        .filter(|(_, change)| excerpt.selection.has_conversation(&change.conversation))
    {
        write_line(out, &Line::mode(report.tally.wall_time(*time), change))?;
    }
    job.effects(excerpt, |judged| {
        write_line(out, &Line::effect(report, judged))?;
        Ok(Line::handoff(report, judged).map_or(Ok(()), |line| write_line(out, &line))?)
    })?;
    for finding in report
        .tally
        .findings
        .values()
        .filter(|finding| excerpt.selection.has_finding(finding.number))
    {
        write_line(out, &Line::Finding(Box::new(json::Finding::new(report, finding))))?;
    }
    for (index, gap) in report.tally.gaps.iter().enumerate() {
        write_line(out, &Line::gap(gap, report.tally.gap_time(index)))?;
    }
    // The records would give away what a filter left out, and contradict verdicts that were reached again.
    if filter.is_none() {
        records(out, job)?;
        out.flush()?;
        let session = job.session;
        let chain = |digest| {
            Line::Chain(Chain {
                session: session.id.clone(),
                format: session.format,
                running: session.is_running,
                records: session.records,
                head: blake3::Hash::from(session.head).to_string(),
                digest,
            })
        };
        let mut hasher = out.get_ref().hasher.clone();
        write_line(&mut hasher, &chain(String::new()))?;
        write_line(out, &chain(hasher.finalize().to_string()))?;
    }
    Ok(out.flush()?)
}

fn records(out: &mut impl Write, job: &mut Job) -> Result<()> {
    let (session, mut next) = (job.session, 1);
    while next <= session.records {
        let start = next;
        for packed in job
            .source
            .batches(&session.id, Span { from: next, until: session.records, is_outline: false })?
        {
            let (checks, body) =
                (BASE64_STANDARD.encode(&*packed.checks), BASE64_STANDARD.encode(&*packed.body));
            write_line(out, &Line::Records { first: packed.first, checks, body })?;
            next = packed.after();
        }
        ensure!(next > start, "session {} is damaged at record {start}", session.id);
    }
    Ok(())
}
