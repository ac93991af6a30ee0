//! `export`.

use std::{
    ffi::OsStr,
    fs::{Metadata, OpenOptions},
    io::{self, BufWriter, IsTerminal, Seek, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use observer_core::{hint::Hint, name::Name, summary::Summary};

use super::{
    arguments::{FailOn, Judging, Which},
    pipe::Pipe,
};
use crate::{
    store::{self, Batches, Packed, Selection, Span},
    system::caller::Caller,
    view::{
        export::{Filters, Format, Job, Period},
        source::Source,
    },
};

/// An export that takes longer shows its progress.
const SHORT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    judging: Judging,
    /// [default: html or markdown if the file ends in .html or .md, else jsonl]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file, whole or not at all
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    fail_on: FailOn,
}

struct Progress {
    source: Source,
    bar: ProgressBar,
    may_show: bool,
}

impl Batches for Progress {
    fn batches(&mut self, session: &str, span: Span) -> Result<Vec<Packed>> {
        if self.bar.elapsed() > SHORT && std::mem::take(&mut self.may_show) {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        let batches = self.source.batches(session, span)?;
        self.bar.inc(batches.last().map_or(0, |last| last.after().abs_diff(span.from)));
        Ok(batches)
    }
}

pub fn run(options: &Options) -> Result<u8> {
    let (verdicts, output) =
        (options.judging.verdicts()?, options.output.as_deref().filter(|path| *path != "-"));
    let since = options.filters.since.filter(|_| options.which.given().is_none());
    let (source, sessions, downtimes) = if let Some(since) = since {
        let mut source = options.judging.place.open()?;
        let (mut sessions, mut downtimes) =
            (source.sessions(Selection::default())?, source.downtimes()?);
        sessions.retain(|own| own.reaches(since));
        downtimes.retain(|own| own.reaches(since));
        (source, sessions, downtimes)
    } else {
        let (source, session) = options.which.open(&options.judging.place)?;
        (source, vec![session], Vec::new())
    };
    refuse_to_overwrite_inputs(options, output)?;
    let extension = output.and_then(Path::extension).map(OsStr::to_ascii_lowercase);
    let format = options.format.unwrap_or(match extension.as_deref().and_then(OsStr::to_str) {
        Some("html" | "htm") => Format::Html,
        Some("md") => Format::Markdown,
        _ => Format::Jsonl,
    });
    let bar = ProgressBar::with_draw_target(
        Some(
            format
                .passes()
                .saturating_mul(sessions.iter().map(|own| own.records.unsigned_abs()).sum()),
        ),
        ProgressDrawTarget::hidden(),
    )
    .with_style(ProgressStyle::with_template("exporting {bar:30} {percent}%")?)
    .with_finish(ProgressFinish::AndClear);
    let mut source =
        Progress { source, bar, may_show: output.is_some() || !io::stdout().is_terminal() };
    let mut write = |out: &mut dyn Write| {
        let (mut out, mut status) = (BufWriter::with_capacity(1 << 16, Pipe::new(out)), 0);
        let answer = |summary: &Summary| status = options.fail_on.status(summary).max(status);
        let (source, verdicts, filters) = (&mut source, &verdicts, &options.filters);
        let written = match since {
            Some(since) => format.write_period(
                &mut out,
                &mut Period {
                    source,
                    sessions: &sessions,
                    downtimes: &downtimes,
                    since,
                    verdicts,
                    filters,
                },
                answer,
            ),
            None => format.write(
                &mut out,
                &mut Job { source, session: &sessions[0], verdicts, filters },
                answer,
            ),
        };
        match written {
            Err(error) if !out.get_ref().is_closed => Err(error),
            // The status counts even if the reader has stopped reading.
            _ => Ok(status),
        }
    };
    match output {
        Some(path) => {
            to_file(path, write).with_context(|| format!("cannot export to {}", Name::of(path)))
        }
        None => write(&mut io::stdout().lock()),
    }
}

/// Compares the files themselves, as a link or a redirection gives one another name.
fn refuse_to_overwrite_inputs(options: &Options, output: Option<&Path>) -> Result<()> {
    let identity = |path: &Path| {
        path.metadata().ok().filter(Metadata::is_file).map(|file| (file.dev(), file.ino()))
    };
    let Some(output) = identity(output.unwrap_or("/dev/stdout".as_ref())) else { return Ok(()) };
    let store = options.judging.place.store.clone().unwrap_or_else(store::default_folder);
    let database = store.join(store::FILE);
    let inputs = [options.which.file(), options.judging.policy.as_deref(), Some(&database)];
    for input in inputs.into_iter().flatten() {
        if identity(input) == Some(output) {
            let refusal =
                anyhow!("the export would overwrite {}, which it is made from", Name::of(input));
            return Err(refusal.hint("Write it to another file."));
        }
    }
    Ok(())
}

fn to_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<u8>) -> Result<u8> {
    // A device or a pipe is written to, never replaced.
    if path.starts_with("/dev/fd")
        || path.parent() == Some("/dev".as_ref())
        || path.metadata().is_ok_and(|existing| !existing.is_file())
    {
        return write(&mut OpenOptions::new().append(true).open(path)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    // It has no name while it is being written, so that not even a kill leaves anything behind.
    let mut draft = tempfile::tempfile_in(folder)?;
    let status = write(&mut draft)?;
    draft.rewind()?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut draft, file.as_file_mut())?;
    Caller::find()?.give(file.as_file())?;
    file.persist(path)?;
    Ok(status)
}
