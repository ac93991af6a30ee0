//! The lines of `findings` and `log`.

use jiff::Timestamp;
use observer_core::record::{By, Outcome, Reason, Severity, State, Triage};
use serde::Serialize;

use super::names::{Path, Project, Source};
use crate::store::{Change, FindingRow, What};

#[derive(Serialize)]
#[serde(tag = "type", rename = "finding")]
pub struct ListedFinding<'a> {
    id: String,
    session: &'a str,
    state: State,
    severity: Severity,
    reason: Reason,
    summary: String,
    time: Timestamp,
    count: u64,
    call: Option<String>,
    conversation: Option<&'a str>,
    #[serde(flatten)]
    project: Project<'a>,
    user: u32,
    cause: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    triage: Option<&'a Triage>,
}

impl<'a> From<&'a FindingRow> for ListedFinding<'a> {
    fn from(row: &'a FindingRow) -> Self {
        let FindingRow { severity, reason, time, count, user, .. } = *row;
        Self {
            id: row.id(),
            session: &row.session,
            state: row.state(),
            severity,
            reason,
            summary: row.sentence(),
            time,
            count,
            call: row.call.map(|number| format!("{}.c{number}", row.session)),
            conversation: row.details.conversation.as_deref(),
            project: (&row.project).into(),
            user,
            cause: &row.details.cause,
            triage: row.details.closed.as_ref().map(|own| &*own.triage),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "effect")]
pub struct ListedChange<'a> {
    id: String,
    session: &'a str,
    time: Timestamp,
    kind: &'static str,
    #[serde(flatten)]
    path: Path<'a>,
    #[serde(flatten)]
    from: Option<Source<'a>>,
    created: bool,
    call: Option<String>,
    tool: Option<&'a str>,
    command: Option<&'a str>,
    outcome: Option<Outcome>,
    by: Option<By>,
    finding: Option<String>,
}

impl<'a> From<&'a Change> for ListedChange<'a> {
    fn from(change: &'a Change) -> Self {
        let (session, call) = (&*change.session, change.call.as_ref());
        let (path, from) = change.path_and_source();
        Self {
            id: format!("{session}.e{}", change.effect),
            session,
            time: change.time,
            kind: match change.what {
                What::New | What::Write => "write",
                What::Create | What::Mkdir => "create",
                What::Unlink => "unlink",
                What::Chmod => "chmod",
                What::Chown => "chown",
                What::Away | What::Here => "rename",
            },
            path: path.into(),
            from: from.map(Into::into),
            created: matches!(change.what, What::New | What::Create | What::Mkdir),
            call: call.map(|(number, _)| format!("{session}.c{number}")),
            tool: call.map(|(_, own)| &*own.tool),
            command: call.map(|(_, own)| &*own.text),
            outcome: call.map(|(_, own)| own.outcome),
            by: call.map(|(_, own)| own.by),
            finding: change.finding.map(|number| format!("{session}.f{number}")),
        }
    }
}
