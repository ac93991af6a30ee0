//! `export`.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result};

use super::read::{Judging, judge};
use crate::{policy::Policy, report::json, source::Source, store::Listing};

#[derive(clap::Args)]
pub struct Options {
    /// Its id, or the start of it [default: the newest]
    session: Option<String>,
    #[command(flatten)]
    judging: Judging,
    #[arg(long, default_value = "jsonl")]
    format: Format,
    /// Write to this file, whole or not at all
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One JSON object a line
    Jsonl,
}

pub fn run(options: &Options) -> Result<()> {
    let (policy, mut source) = (options.judging.policy()?, options.judging.place.open()?);
    let session = source.find(options.session.as_deref())?;
    let write = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        match options.format {
            Format::Jsonl => jsonl(&mut out, &mut source, &session, policy)?,
        }
        Ok(out.flush()?)
    };
    match &options.output {
        Some(path) => {
            to_file(path, write).with_context(|| format!("cannot export to {}", path.display()))
        }
        None => write(&mut io::stdout().lock()),
    }
}

fn to_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // A device or a pipe is written to, never replaced.
    if path.starts_with("/dev/fd")
        || path.parent() == Some("/dev".as_ref())
        || path.metadata().is_ok_and(|existing| !existing.is_file())
    {
        return write(&mut std::fs::OpenOptions::new().append(true).open(path)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    write(&mut file)?;
    crate::caller::Caller::find()?.give(file.as_file())?;
    file.persist(path)?;
    Ok(())
}

/// Replays twice, so that the answer comes first and the effects need not be kept.
fn jsonl(
    out: &mut impl Write,
    source: &mut Source,
    session: &Listing,
    policy: Option<Rc<Policy>>,
) -> Result<()> {
    let report = judge(source, session, policy.clone(), |_, _| Ok(()))?;
    json::session(&report).write(out)?;
    report.calls.values().try_for_each(|row| json::call(&report, row).write(out))?;
    report
        .modes
        .iter()
        .try_for_each(|(time, change)| json::mode(report.wall_time(*time), change).write(out))?;
    judge(source, session, policy, |report, judged| {
        json::effect(report, judged).write(out)?;
        Ok(json::handoff(report, judged).map_or(Ok(()), |line| line.write(out))?)
    })?;
    report.findings.values().try_for_each(|finding| json::finding(&report, finding).write(out))?;
    Ok(report.gaps.iter().try_for_each(|gap| json::gap(gap).write(out))?)
}
