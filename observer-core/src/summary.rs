//! A session's counts, and the answer that they amount to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{name::Name, record::Severity, words::count};

/// Kept with each session, so that listing them reads no records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub started: jiff::Timestamp,
    /// Of its last record.
    pub latest: jiff::Timestamp,
    pub command: String,
    pub agent: Option<String>,
    /// The repository or folder of its first call, or else where it was started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Name>,
    /// What was not understood of the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsupported: Option<String>,
    /// The session that rolled over into this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<String>,
    pub finished: bool,
    pub exit_status: Option<i32>,
    pub calls: u64,
    pub effects: u64,
    pub unexplained: u64,
    pub unknown: u64,
    pub findings: BTreeMap<Severity, u64>,
    pub gaps: u64,
    pub handoffs: u64,
    /// Calls that a guard should have screened, and did not.
    pub failed_open: u64,
    /// Older files deleted, and hosts reached, that were explained with no person asked.
    pub unasked_deletes: u64,
    pub unasked_hosts: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Clean,
    Findings,
    Incomplete,
    Running,
}

impl Summary {
    pub fn has_agent(&self) -> bool {
        self.agent.is_some()
    }

    pub fn status(&self, is_running: bool) -> Status {
        match () {
            () if !self.findings.is_empty() => Status::Findings,
            () if self.gaps > 0 || self.unknown > 0 || !(self.finished || is_running) => {
                Status::Incomplete
            }
            () if is_running => Status::Running,
            () => Status::Clean,
        }
    }

    /// A gap meets any threshold: it could hide a finding of any severity.
    pub fn fails_on(&self, threshold: Severity) -> bool {
        self.gaps > 0
            || !self.finished
            || self.findings.keys().any(|severity| *severity >= threshold)
    }
}

pub fn answer(summary: &Summary, is_running: bool) -> String {
    let severities: Vec<_> = summary
        .findings
        .iter()
        .rev()
        .map(|(severity, number)| format!("{number} {severity}"))
        .collect();
    let is_incomplete = summary.gaps > 0 || !(summary.finished || is_running);
    let answer = match summary.status(is_running) {
        Status::Findings => {
            let findings = count(summary.findings.values().sum(), "finding");
            format!(
                "{findings} ({}){}",
                severities.join(", "),
                if is_incomplete { ", and incomplete" } else { "" }
            )
        }
        Status::Running => "no findings".into(),
        status => status.to_string(),
    };
    if is_running { answer + " so far" } else { answer }
}
