//! What `findings` and `log` print.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
};

use observer_core::{
    name::{Escaped, Name},
    path,
    protocol::Notice,
    record::By,
    standing,
};

use super::{
    finding::heading,
    style::{BOLD, DIM},
};
use crate::{
    store::{Change, FindingRow, Listing, What},
    view::words::{self, count},
};

const MOST_REPEATS: usize = 12;

/// Paths as a person would type them, from this folder or from their home.
pub struct Paths {
    pub folder: Option<Name>,
    pub home: Name,
}

impl Paths {
    pub fn short(&self, path: &Name) -> Name {
        let inside = |folder: &Name| {
            path::below(folder, path)
                .filter(|rest| folder.len() > 1 && !rest.is_empty() && !rest.starts_with(b"~"))
        };
        match (self.folder.as_ref().and_then(inside), inside(&self.home)) {
            (Some(rest), _) => rest.into(),
            (None, Some(rest)) => [b"~/", rest].concat().into(),
            (None, None) => path.clone(),
        }
    }
}

pub fn sessions(
    out: &mut impl Write,
    sessions: &[Listing],
    paths: &Paths,
    with_users: bool,
) -> io::Result<()> {
    let project = |own: &Listing| {
        own.summary.project.as_ref().map_or("-".into(), |own| words::name(&paths.short(own), 60))
    };
    let width = sessions
        .iter()
        .map(|own| project(own).chars().count())
        .max()
        .unwrap_or(0)
        .max("PROJECT".len());
    let (mut users, heading) = (HashMap::new(), if with_users { "USER       " } else { "" });
    writeln!(
        out,
        "{:<7} {:<16} {:>6} {:>8}  {:<32} {heading}{:<width$} COMMAND",
        "ID", "STARTED", "CALLS", "EFFECTS", "RESULT", "PROJECT"
    )?;
    for session in sessions {
        let Listing { id, summary, is_running, user, .. } = session;
        let user = with_users
            .then(|| format!("{:<10} ", users.entry(*user).or_insert_with(|| words::user(*user))));
        writeln!(
            out,
            "{:<7} {} {:>6} {:>8}  {:<32} {}{:<width$} {}",
            Escaped(id).to_string(),
            words::local_minute(summary.started),
            summary.calls,
            summary.effects,
            words::answer(summary, *is_running),
            user.unwrap_or_default(),
            project(session),
            Escaped(&summary.command)
        )?;
    }
    Ok(())
}

/// The repeats of one cause in one project follow the first of them, in a line.
pub fn findings(
    out: &mut impl Write,
    rows: &[FindingRow],
    paths: &Paths,
    with_users: bool,
) -> io::Result<()> {
    let (mut groups, mut places) = (Vec::<Vec<&FindingRow>>::new(), HashMap::new());
    for row in rows {
        let place = *places
            .entry((&row.details.cause, &row.project, row.user, row.state()))
            .or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(row);
    }
    let mut users = HashMap::new();
    for (row, repeats) in groups.iter().filter_map(|group| group.split_first()) {
        let notice = Notice {
            id: row.id(),
            severity: row.severity,
            reason: row.reason,
            summary: row.sentence(),
            lost: false,
        };
        let differs = |own: &FindingRow| own.details.target != row.details.target;
        let times = match repeats.len() {
            0 => String::new(),
            more if repeats.iter().any(|own| differs(own)) => {
                format!(" {BOLD}(and {more} like it){BOLD:#}")
            }
            more => format!(" {BOLD}({} times){BOLD:#}", more + 1),
        };
        writeln!(out, "{}{times}", heading(&notice))?;
        let mut facts = vec![words::local_minute(row.time), paths.short(&row.project).to_string()];
        facts.extend(with_users.then(|| {
            format!("user {}", users.entry(row.user).or_insert_with(|| words::user(row.user)))
        }));
        facts.extend(
            row.details
                .conversation
                .as_ref()
                .map(|own| format!("conversation {}", words::name(own.as_bytes(), 40))),
        );
        facts.extend(standing::in_words(
            row.state(),
            row.details.closed.as_ref(),
            words::local_minute,
        ));
        if !repeats.is_empty() {
            let ids: Vec<_> = repeats
                .iter()
                .take(MOST_REPEATS)
                .map(|own| {
                    if differs(own) {
                        format!("{} ({})", own.id(), words::name(&own.details.target, 40))
                    } else {
                        own.id()
                    }
                })
                .collect();
            facts.push(format!(
                "also {}{}",
                ids.join(" "),
                if repeats.len() > MOST_REPEATS { " …" } else { "" }
            ));
        }
        writeln!(out, "         {DIM}{}{DIM:#}", facts.join(" · "))?;
    }
    Ok(())
}

pub fn history(out: &mut impl Write, changes: &[Change], paths: &Paths) -> io::Result<()> {
    let (mut latest, mut has_unknown) = (None, false);
    for change in changes {
        let (session, call) = (Escaped(&*change.session), change.call.as_ref());
        let own = Some((&change.session, call.map(|own| own.0)));
        if std::mem::replace(&mut latest, own) != own {
            write!(out, "{DIM}{}{DIM:#} ", words::local_second(change.time))?;
            match call {
                Some((number, own)) => {
                    has_unknown |= own.by == By::Unknown;
                    let (tool, text) = (Escaped(&own.tool), Escaped(&own.text));
                    writeln!(
                        out,
                        "{BOLD}{session}.c{number}{BOLD:#} {} {}: {tool} {text}",
                        own.outcome, own.by
                    )?;
                }
                None => writeln!(out, "{BOLD}{session}{BOLD:#} no call")?,
            }
        }
        let verb = match change.what {
            What::New | What::Create | What::Mkdir => "created",
            What::Write => "wrote",
            What::Unlink => "deleted",
            What::Chmod => "chmod",
            What::Chown => "chown",
            What::Away | What::Here => "renamed",
        };
        let (path, from) = change.path_and_source();
        let from = from.map(|own| format!("{} → ", paths.short(own))).unwrap_or_default();
        let finding = change
            .finding
            .map(|number| format!(", in finding {session}.f{number}"))
            .unwrap_or_default();
        writeln!(
            out,
            "  {verb:<8}{from}{} {DIM}[e{}{finding}]{DIM:#}",
            paths.short(path),
            change.effect
        )?;
    }
    if has_unknown { writeln!(out, "{}", words::HOW_TO_LEARN_WHO) } else { Ok(()) }
}

/// A line for each of the first `most` files.
pub fn changed_files(outcomes: &BTreeMap<Name, &str>, paths: &Paths, most: usize) -> Vec<String> {
    let lines =
        outcomes.iter().take(most).map(|(path, what)| format!("{what:<13} {}", paths.short(path)));
    let more = outcomes.len().saturating_sub(most) as u64;
    lines.chain((more > 0).then(|| format!("and {}", count(more, "more file")))).collect()
}
