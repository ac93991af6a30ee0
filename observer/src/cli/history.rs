//! `findings` and `log`, which look across sessions.

use std::{
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::Result;
use jiff::Timestamp;
use observer_core::{name::Name, path, record::Severity};

use super::{arguments::Place, messages::say};
use crate::{
    store::FindingFilter,
    system::caller::Caller,
    view::{
        changes,
        filter::moment,
        findings,
        json::{self, ListedChange, ListedFinding},
        text::lists::{self, Paths},
    },
};

#[derive(clap::Args)]
pub struct FindingsOptions {
    #[command(flatten)]
    place: Place,
    /// Only from then on: 2026-12-25T09:00Z, a local date or time, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only of the project that this folder is in, or of those beneath it
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Only those at least this severe
    #[arg(long)]
    severity: Option<Severity>,
    /// Those that are resolved, accepted or restored too
    #[arg(long)]
    all: bool,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct LogOptions {
    /// A file or a folder. It need not exist any more
    path: PathBuf,
    #[command(flatten)]
    place: Place,
    /// Only from then on: 2026-12-25T09:00Z, a local date or time, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

/// The path as the kernel has it, as far as it still exists.
fn real(given: &Path) -> Result<Name> {
    let whole = std::path::absolute(given)?;
    let known = whole
        .ancestors()
        .find_map(|above| Some((above.canonicalize().ok()?, whole.strip_prefix(above).ok()?)));
    Ok(path::join(b"/", &Name::of(known.map_or(whole.clone(), |(real, rest)| real.join(rest)))))
}

pub fn paths_from(folder: Option<Name>) -> Result<Paths> {
    Ok(Paths { folder, home: real(&Caller::find()?.home())? })
}

pub fn findings(out: &mut impl Write, options: &FindingsOptions) -> Result<()> {
    let (paths, folder) = (paths_from(None)?, options.project.as_deref().map(real).transpose()?);
    let is_repository = |own: &&[u8]| {
        !path::is_within(own, &paths.home) && path::join(own, b".git").as_path().exists()
    };
    let project =
        folder.map(|own| path::ancestors(&own).find(is_repository).map_or(own.clone(), Name::from));
    let FindingsOptions { since, severity, all, .. } = *options;
    let rows = findings::list(
        &mut options.place.open()?,
        &FindingFilter { since, project, severity, with_closed: all },
    )?;
    // A project that was removed still has its findings.
    if let Some(given) = options.project.as_deref().filter(|own| rows.is_empty() && !own.exists()) {
        say(format_args!("there is no folder {}", Name::of(given)));
    }
    let out = &mut BufWriter::new(out);
    if options.json {
        rows.iter().try_for_each(|row| json::write_line(out, &ListedFinding::from(row)))?;
    } else if rows.is_empty() {
        writeln!(
            out,
            "{}",
            if all { "No findings." } else { "No open findings. --all lists closed ones too." }
        )?;
    } else {
        lists::findings(out, &rows, &paths, nix::unistd::geteuid().is_root())?;
    }
    Ok(out.flush()?)
}

pub fn log(out: &mut impl Write, options: &LogOptions) -> Result<()> {
    let (mut source, path) = (options.place.open()?, real(&options.path)?);
    let mut history = changes::history(&mut source, &path)?;
    // A link has a history of its own, beside that of its target.
    if options.path.is_symlink()
        && let Some(name) = options.path.file_name()
    {
        let folder = real(&options.path.with_file_name("."))?;
        history.extend(changes::history(&mut source, &path::join(&folder, &Name::of(name)))?);
        history.sort_by_key(|own| own.time);
    }
    history.retain(|own| Some(own.time) >= options.since);
    let out = &mut BufWriter::new(out);
    if options.json {
        history.iter().try_for_each(|own| json::write_line(out, &ListedChange::from(own)))?;
    } else if history.is_empty() {
        say(format_args!("no recorded session changed {path}"));
    } else {
        lists::history(out, &history, &paths_from(real(".".as_ref()).ok())?)?;
    }
    Ok(out.flush()?)
}
