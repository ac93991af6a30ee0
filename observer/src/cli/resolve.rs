//! `resolve`, and how any command closes a finding.

use std::io::Write;

use anyhow::{Context, Result, anyhow, bail};
use observer_core::{
    hint::Hint,
    record::{Body, Record, State, Triage},
};

use super::{arguments::Place, recorders};
use crate::{
    client::{
        Client,
        request::{Request, Status},
    },
    system::{
        caller::{self, Caller},
        clock,
    },
    view::{reader::Verdicts, source::Source, subject::Subject},
};

#[derive(clap::Args)]
pub struct Options {
    /// Such as `k3f9ab.f1`
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    note: Note,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Note {
    /// Why, for whoever reviews it later
    #[arg(long, value_name = "TEXT", value_parser = within_limit, allow_hyphen_values = true)]
    note: Option<String>,
}

fn within_limit(text: &str) -> Result<String, String> {
    if text.len() > Triage::MAX_NOTE {
        return Err(format!("a note has at most {} bytes", Triage::MAX_NOTE));
    }
    Ok(text.into())
}

pub fn run(out: &mut impl Write, options: &Options) -> Result<()> {
    let mut source = options.place.open()?;
    let mut recorders = recorders::unless_watched(&mut source, "resolve findings")?;
    let mut findings = Vec::new();
    for id in &options.ids {
        let subject = Subject::find(&mut source, id, &Verdicts::AsFound)?;
        let Some(finding) = subject.finding() else {
            let hint = subject
                .judged
                .finding
                .map(|own| format!("It is part of {}.", subject.report.id_of('f', own)));
            return Err(anyhow!("{} is an effect, and only a finding can be resolved", subject.id)
                .hint(hint.unwrap_or("It is part of none.".into())));
        };
        if finding.state() == State::Accepted {
            writeln!(out, "{} stays accepted: your policy allows it from now on.", subject.id)?;
        } else {
            findings.push((finding.number, subject.session.id, subject.id));
        }
    }
    for (number, session, id) in findings {
        close(&mut source, &mut recorders, &session, number, State::Resolved, &options.note)?;
        writeln!(out, "Resolved {id}. If the same happens again, that is a new finding.")?;
    }
    Ok(())
}

/// Has whoever writes to the store note it: the session's own observer, another, or else this process.
pub fn close(
    source: &mut Source,
    recorders: &mut [Client],
    session: &str,
    finding: u32,
    state: State,
    note: &Note,
) -> Result<()> {
    let (user, session) = (Caller::find()?.uid.as_raw(), source.find(Some(session))?);
    let (name, time) = (caller::login_name(user), Some(jiff::Timestamp::now()));
    let triage = Triage { finding, state, user, name, time, note: note.note.clone() };
    let request = Request::Triage { session: session.id.clone(), triage: triage.clone() };
    let store = match source {
        Source::Export(_) => bail!("an export cannot record that"),
        Source::Daemon(daemon) if !session.is_running || session.recorder.is_daemon => {
            return daemon.ask(request);
        }
        Source::Store(store) if !session.is_running => store,
        _ => {
            return Client::connect(&session.recorder.socket)?
                .context("its observer does not answer")?
                .ask(request);
        }
    };
    for recorder in recorders {
        if recorder.ask::<Status>(Request::Status)?.store == store.folder {
            return recorder.ask(request);
        }
    }
    store.add_postscript(&session, &Record(clock::now(), Body::Triaged(triage.into())))
}
