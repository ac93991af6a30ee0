//! `accept`.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use observer_core::{
    hint::Hint,
    policy::Policy,
    record::{Accepted, Body, Record, State},
};

use super::{
    arguments::Place,
    recorders,
    resolve::{self, Note},
};
use crate::{
    adapters::built_in_policy,
    client::request::{Request, Status},
    system::{caller::Caller, clock, policy_file},
    view::{reader::Verdicts, source::Source, subject::Subject},
};

#[derive(clap::Args)]
pub struct Options {
    /// A finding's id, or an effect's
    id: String,
    #[command(flatten)]
    place: Place,
    /// The file to add it to [default: ~/.config/observer/policy.toml]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Keep dated and random names as they are, in place of a pattern
    #[arg(long)]
    exact: bool,
    #[command(flatten)]
    note: Note,
}

pub fn run(out: &mut impl Write, options: &Options) -> Result<()> {
    let mut source = options.place.open()?;
    let mut recorders = recorders::unless_watched(&mut source, "accept findings")?;
    let subject = Subject::find(&mut source, &options.id, &Verdicts::AsFound)?;
    // To accept one of a finding's effects leaves the others open.
    let is_whole = |number: &u32| {
        subject.finding().is_some()
            || subject.report.tally.findings.get(number).is_some_and(|own| own.count == 1)
    };
    let closed = subject.judged.finding.filter(is_whole);
    let Subject { id, session, judged, mut suggestion, .. } = subject;
    suggestion.is_exact = options.exact;
    ensure!(
        judged.finding.is_some(),
        "{id} is {}, so there is nothing to accept",
        judged.ruling.verdict()
    );
    let entry = suggestion.to_toml().map_err(|why| anyhow!("{id} cannot be accepted: {why}"))?;
    let caller = Caller::find()?;
    let file = options.policy.clone().unwrap_or_else(|| policy_file::user_file(&caller.home()));
    if options.policy.is_none() && caller.uid.as_raw() != session.user {
        let refusal = anyhow!("that session is user {}'s", session.user);
        return Err(refusal.hint("Name their policy file with --policy."));
    }
    caller.acting_as(|| add_to(&file, &entry))??;

    let store = match &mut source {
        Source::Export(_) => anyhow::bail!("an export cannot record that"),
        Source::Store(store) => store.folder.clone(),
        Source::Daemon(daemon) => daemon.ask::<Status>(Request::Status)?.store,
    };
    let mut is_recorded = false;
    for recorder in &mut recorders {
        if recorder.ask::<Status>(Request::Status)?.store == store {
            let (session, id, entry) = (session.id.clone(), id.clone(), entry.clone());
            recorder
                .ask::<()>(Request::Accept { session, id, entry, is_recorded })
                .context("the entry was added, but is not yet in force")?;
            is_recorded = true;
        }
    }
    if let (Source::Store(store), false) = (&mut source, is_recorded) {
        let accepted = Accepted { id: id.clone(), entry: entry.clone(), user: caller.uid.as_raw() };
        store
            .add_postscript(&session, &Record(clock::now(), Body::Accepted(Arc::new(accepted))))?;
    }
    if let Some(finding) = closed {
        resolve::close(
            &mut source,
            &mut recorders,
            &session.id,
            finding,
            State::Accepted,
            &options.note,
        )?;
    }
    write!(out, "Accepted {id}. {} now has:\n\n{entry}", file.display())?;
    Ok(suggestion.reach().map_or(Ok(()), |reach| writeln!(out, "\n{reach}"))?)
}

fn add_to(file: &Path, entry: &str) -> Result<()> {
    let old = if file.exists() { policy_file::read(file)?.text } else { String::new() };
    let (name, built_in) = (file.display().to_string(), built_in_policy()?);
    let known = built_in.clone().with(&name, &old)?;
    let new: Policy = toml::from_str(entry)?;
    ensure!(
        !new.ids().any(|id| known.ids().any(|known| known == id)),
        "{name} has that entry already"
    );
    let addition = format!(
        "{}{entry}",
        if old.is_empty() {
            ""
        } else if old.ends_with('\n') {
            "\n"
        } else {
            "\n\n"
        }
    );
    built_in.with(&name, &(old + &addition))?;
    let append = || {
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::OpenOptions::new().append(true).create(true).open(file)?.write_all(addition.as_bytes())
    };
    append().with_context(|| format!("cannot write to {name}"))
}
