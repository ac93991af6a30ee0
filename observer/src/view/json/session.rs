//! The lines for a session and its calls.

use std::collections::{BTreeMap, BTreeSet};

use observer_core::{
    policy::Change,
    record::{Accepted, By, Outcome, Screening, Severity, Skipped, is_default},
    summary::{Status, Summary},
};
use serde::Serialize;

use super::{
    id::Id,
    names::{Argv, Code, Command, Cwd, Deletes, PolicyFile, Project, Reads, Urls, Writes},
};
use crate::view::report::{CallRow, Report};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Listing<'a> {
    id: &'a str,
    /// The format that the session was stored in, and that its `records` have.
    format: u32,
    started: jiff::Timestamp,
    agent: Option<&'a str>,
    #[serde(flatten)]
    project: Option<Project<'a>>,
    /// Of the whole session, whatever the filter.
    status: Status,
    running: bool,
    exit_status: Option<i32>,
    /// The id of the session that rolled over into this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    continues: Option<&'a str>,
    counts: Counts<'a>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Counts<'a> {
    calls: u64,
    effects: u64,
    unexplained: u64,
    unknown: u64,
    findings: &'a BTreeMap<Severity, u64>,
    gaps: u64,
    handoffs: u64,
    /// Calls that a guard should have screened, and left no record of.
    failed_open: u64,
    /// Older files deleted, that were explained with no person asked.
    unasked_deletes: u64,
    /// Hosts reached, likewise.
    unasked_hosts: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Session<'a> {
    #[serde(flatten)]
    listing: Listing<'a>,
    #[serde(flatten)]
    argv: Argv<'a>,
    #[serde(flatten)]
    cwd: Cwd<'a>,
    user: u32,
    host: &'a str,
    kernel: &'a str,
    sensor: &'a str,
    sensor_limits: &'a str,
    observer_version: &'a str,
    /// Processes that were still running when their agent had exited.
    outlived: Vec<Outlived<'a>>,
    /// What the survey did not look at, and why.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    not_surveyed: &'a [Skipped],
    offline: bool,
    disabled_toolsets: &'a BTreeSet<String>,
    /// How the policy differed from the built-in one, in the end.
    policy_changes: Vec<Change>,
    accepted: Vec<&'a Accepted>,
    /// Present if the verdicts are not those that were stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    rejudged: Option<Rejudged<'a>>,
    /// The filters, and `--policy` or `--rejudge`, that this export was made with. It then has no records.
    #[serde(skip_serializing_if = "Option::is_none")]
    filter: Option<&'a str>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Outlived<'a> {
    pid: u32,
    #[serde(flatten)]
    command: Command<'a>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Rejudged<'a> {
    /// The version of the observer that judged it again.
    version: &'static str,
    #[serde(flatten)]
    policy_file: Option<PolicyFile<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Call<'a> {
    id: Id<'a>,
    conversation: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_conversation: Option<&'a str>,
    /// It was made in that session, before its agent was started again, and stands here for its refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_session: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    platform: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: Option<&'a str>,
    /// The id that the agent gave it.
    agent_call_id: Option<&'a str>,
    tool: &'a str,
    #[serde(flatten)]
    cwd: Cwd<'a>,
    /// The engine of the container that it ran in.
    #[serde(skip_serializing_if = "Option::is_none")]
    container: Option<&'a str>,
    outcome: Outcome,
    by: By,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    screening: Option<&'a Screening>,
    started: jiff::Timestamp,
    ended: Option<jiff::Timestamp>,
    #[serde(flatten)]
    command: Option<Command<'a>>,
    #[serde(flatten)]
    code: Option<Code<'a>>,
    /// Its text was shortened.
    #[serde(skip_serializing_if = "is_default")]
    cut: bool,
    #[serde(flatten)]
    reads: Reads<'a>,
    #[serde(flatten)]
    writes: Writes<'a>,
    #[serde(flatten)]
    deletes: Deletes<'a>,
    #[serde(flatten)]
    urls: Urls<'a>,
    /// The call whose process got the keystrokes.
    #[serde(skip_serializing_if = "Option::is_none")]
    types_into: Option<Id<'a>>,
    /// Why its text could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    names_nothing: Option<String>,
}

impl<'a> Listing<'a> {
    pub fn new(id: &'a str, format: u32, summary: &'a Summary, running: bool) -> Self {
        let Summary {
            calls,
            effects,
            unexplained,
            unknown,
            gaps,
            handoffs,
            failed_open,
            unasked_deletes,
            unasked_hosts,
            ..
        } = *summary;
        let findings = &summary.findings;
        Self {
            id,
            format,
            started: summary.started,
            agent: summary.agent.as_deref(),
            project: summary.project.as_ref().map(Into::into),
            status: summary.status(running),
            running,
            exit_status: summary.exit_status,
            continues: summary.continues.as_deref(),
            counts: Counts {
                calls,
                effects,
                unexplained,
                unknown,
                findings,
                gaps,
                handoffs,
                failed_open,
                unasked_deletes,
                unasked_hosts,
            },
        }
    }
}

impl<'a> Session<'a> {
    pub fn new(report: &'a Report, filter: Option<&'a str>) -> Self {
        let start = &report.tally.start;
        Self {
            listing: Listing::new(
                &report.id,
                report.format,
                &report.tally.summary,
                report.is_running,
            ),
            argv: start.command[..].into(),
            cwd: (&start.cwd).into(),
            user: start.user,
            host: &start.host,
            kernel: &start.kernel,
            sensor: &start.sensor,
            sensor_limits: &start.sensor_limits,
            observer_version: &start.observer_version,
            not_surveyed: &report.skipped,
            outlived: report
                .outlived
                .iter()
                .map(|(pid, command)| Outlived { pid: *pid, command: command.into() })
                .collect(),
            offline: report.policy.is_offline(),
            disabled_toolsets: &report.disabled_toolsets,
            policy_changes: report.policy.changes(),
            accepted: report.accepted.iter().map(|accepted| &**accepted).collect(),
            rejudged: report.rejudged.as_ref().map(|rejudged| Rejudged {
                version: env!("CARGO_PKG_VERSION"),
                policy_file: rejudged.policy_file.as_ref().map(Into::into),
            }),
            filter,
        }
    }
}

impl<'a> Call<'a> {
    pub fn new(report: &'a Report, row: &'a CallRow) -> Self {
        let call = &row.call;
        Self {
            id: Id::new(report, 'c', call.number),
            conversation: &call.conversation,
            parent_conversation: call.parent_conversation.as_deref(),
            earlier_session: call.earlier_session.as_deref(),
            platform: call.platform.as_deref(),
            sender: call.sender.as_deref(),
            agent_call_id: call.agent_call_id.as_deref(),
            tool: &call.tool,
            cwd: (&call.cwd).into(),
            container: call.container.as_deref(),
            outcome: row.decision.outcome,
            by: row.decision.by,
            detail: row.decision.detail.as_deref(),
            screening: row.screening.as_deref(),
            started: report.tally.wall_time(row.started),
            ended: row.ended.map(|time| report.tally.wall_time(time)),
            command: call.command.as_ref().map(Into::into),
            code: call.code.as_ref().map(Into::into),
            cut: call.cut,
            reads: call.reads[..].into(),
            writes: call.writes[..].into(),
            deletes: call.deletes[..].into(),
            urls: call.urls[..].into(),
            types_into: call.types_into.map(|number| Id::new(report, 'c', number)),
            names_nothing: row.unreadable.map(|why| why.to_string()),
        }
    }
}
