//! `restore`.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use observer_core::{
    changes::split_at_git,
    name::{Escaped, Name},
    record::{Recovery, Step},
    words::count,
};

use super::{arguments::Place, exit::FAILED_CHECK, messages::say, recorders};
use crate::{
    client::{Client, request::Request},
    restore::{Bundles, Done, Plan, Put, Wanted, put_back},
    store::{Listing, Shelf},
    system::caller::{self, Caller},
    view::source::Source,
};

const QUIET_TIME: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Options {
    /// A finding's id, a call's or an effect's, such as `k3f9ab.f1`
    id: String,
    #[command(flatten)]
    place: Place,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Put the files in this folder, and leave their own places alone
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Delete the kept copies, in place of restoring them
    #[arg(long, conflicts_with = "to")]
    forget: bool,
}

pub fn run(out: &mut impl Write, options: &Options) -> Result<u8> {
    let mut source = options.place.open()?;
    recorders::unless_watched(&mut source, "restore")?;
    let wanted = Wanted::find(&mut source, &options.id)?;
    let (caller, user) = (Caller::find()?.uid, wanted.session.user);
    ensure!(caller.is_root() || caller.as_raw() == user, "that session is user {user}'s");
    let mut bundles = Bundles::open(&source, &wanted)?;
    let plan = Plan::new(&wanted, std::mem::take(&mut bundles.entries));
    if options.forget {
        return forget(out, &mut source, &wanted, &plan, options.dry_run).map(|()| 0);
    }
    if plan.tasks.is_empty() && plan.missing.is_empty() {
        return Ok(writeln!(out, "There is nothing to restore for {}.", wanted.id).map(|()| 0)?);
    }
    let done = caller::as_user(user, || put(&plan, &mut bundles, options))??;
    let failed = done.iter().filter(|own| own.result.is_err()).map(|own| own.effect);
    // A history that has come back in part is in use from now on, so it counts as restored.
    let missing = plan.missing.iter().filter(|(_, path, _)| split_at_git(path).is_none());
    let failed: BTreeSet<_> = failed.chain(missing.map(|(effect, ..)| *effect)).collect();
    let restored = done.iter().map(|own| own.effect).filter(|effect| !failed.contains(effect));
    if !options.dry_run
        && options.to.is_none()
        && let Some(recovery) = wanted.recovery(Step::Restored, restored)
        && let Err(error) = record(&mut source, &wanted.session, recovery)
    {
        say(format_args!("cannot mark {} as restored: {error:#}", wanted.id));
    }
    // The status counts even if the reader has stopped reading.
    tell(&mut BufWriter::new(out), &done, &plan, options.dry_run).ok();
    Ok(if failed.is_empty() && plan.missing.is_empty() { 0 } else { FAILED_CHECK })
}

fn put(plan: &Plan, bundles: &mut Bundles, options: &Options) -> Result<Vec<Done>> {
    let real = |to: &Path| {
        if !options.dry_run {
            fs::create_dir_all(to)?;
        }
        to.canonicalize().or_else(|_| std::path::absolute(to))
    };
    let to = options
        .to
        .as_deref()
        .map(|to| real(to).with_context(|| format!("cannot make {}", Name::of(to))));
    let to = to.transpose()?.map(Name::of);
    let bar =
        ProgressBar::with_draw_target(Some(plan.tasks.len() as u64), ProgressDrawTarget::hidden());
    bar.set_style(ProgressStyle::with_template("Restoring {wide_bar} {pos}/{len}")?);
    let has_begun = std::cell::Cell::new(false);
    let done = put_back(plan, bundles, to.as_ref(), options.dry_run, || {
        if bar.elapsed() > QUIET_TIME && !has_begun.replace(true) {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(1);
    });
    bar.finish_and_clear();
    Ok(done)
}

fn forget(
    out: &mut impl Write,
    source: &mut Source,
    wanted: &Wanted,
    plan: &Plan,
    is_dry: bool,
) -> Result<()> {
    let Some(recovery) = wanted.recovery(Step::Forgotten, plan.kept.iter().copied()) else {
        return Ok(writeln!(out, "Nothing is kept for {}.", wanted.id)?);
    };
    if !is_dry {
        record(source, &wanted.session, recovery)?;
    }
    Ok(writeln!(
        out,
        "{} what was kept for {}.",
        if is_dry { "Would forget" } else { "Forgot" },
        wanted.id
    )?)
}

/// Has whoever may write to the session note the step, and remove what is forgotten.
fn record(source: &mut Source, session: &Listing, recovery: Recovery) -> Result<()> {
    let recovery = Arc::new(recovery);
    let request = Request::Recover { session: session.id.clone(), recovery: recovery.clone() };
    let session = source.find(Some(&session.id))?;
    match source {
        Source::Daemon(daemon) => daemon.ask(request),
        Source::Store(store) if !session.is_running => {
            if recovery.step == Step::Forgotten {
                Shelf::of(&store.folder).forget(session.user, &session.id, &recovery)?;
            }
            store.note_recovery(&session, recovery)
        }
        _ => Client::connect(&session.recorder.socket)?
            .context("its observer does not answer")?
            .ask(request),
    }
}

fn tell(out: &mut impl Write, done: &[Done], plan: &Plan, is_dry: bool) -> Result<()> {
    let (restored, moved) =
        if is_dry { ("Would restore", "would move") } else { ("Restored", "moved") };
    let (mut made, mut same, mut left, mut histories) = (0, 0, 0, BTreeSet::new());
    let mut failures: Vec<_> =
        plan.missing.iter().map(|(_, path, why)| format!("{path}: {why}")).collect();
    for Done { path, is_folder, name, result, .. } in done {
        let shown =
            name.as_ref().map_or_else(|| path.to_string(), |name| format!("{name} in {path}"));
        match (result, split_at_git(path)) {
            (Err(error), _) => failures.push(format!("{shown}: {}", Escaped(format!("{error:#}")))),
            (Ok(Put::Same), _) => same += u64::from(!is_folder),
            (Ok(Put::Left), _) => left += u64::from(!is_folder),
            (Ok(Put::MadeBeside(aside)), _) => {
                writeln!(out, "{restored} {shown}, and {moved} what was there to {aside}")?
            }
            // A repository's own files are too many to list, and mean nothing one by one.
            (Ok(Put::Made), Some((history, _))) => _ = histories.insert(history),
            (Ok(Put::Made), None) if path.ends_with(b"/.git") && *is_folder => {}
            (Ok(Put::Made), None) => {
                writeln!(out, "{restored} {shown}{}", if *is_folder { "/" } else { "" })?
            }
        }
        made += u64::from(
            !is_folder && name.is_none() && matches!(result, Ok(Put::Made | Put::MadeBeside(_))),
        );
    }
    for history in histories {
        writeln!(out, "{restored} the history in {}", Escaped(history))?;
    }
    for failure in &failures {
        writeln!(out, "Cannot restore {failure}")?;
    }
    let counts = [
        (
            made,
            format!("{} {}restored", count(made, "file"), if is_dry { "would be " } else { "" }),
        ),
        (same, format!("{same} in place already")),
        (left, format!("{left} restored before, and left alone")),
        (failures.len() as u64, format!("{} cannot be restored", failures.len())),
    ];
    let counts: Vec<_> =
        counts.into_iter().filter(|(number, _)| *number > 0).map(|(_, words)| words).collect();
    if !counts.is_empty() {
        writeln!(out, "{}.", counts.join("; "))?;
    }
    Ok(out.flush()?)
}
