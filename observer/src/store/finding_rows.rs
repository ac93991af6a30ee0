//! The index of findings, by which they are listed across sessions with no record read.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use bstr::ByteSlice;
use observer_core::{
    finding::Finding,
    name::{Escaped, Name},
    path,
    record::{Body, CallNumber, Reason, Severity, State, Step, Triage},
    remedy::Remedy,
    standing::{self, Closed},
    tally::Tally,
    verdict::{Image, target_of},
};
use rusqlite::{Connection, OptionalExtension, Row, named_params, params};
use serde::{
    Deserialize, Serialize,
    de::{
        DeserializeOwned,
        value::{self, StrDeserializer},
    },
};

use super::{database::Store, read::Listing};

#[derive(Serialize, Deserialize)]
pub struct FindingRow {
    pub session: String,
    pub user: u32,
    pub number: u32,
    pub time: jiff::Timestamp,
    pub severity: Severity,
    pub reason: Reason,
    pub call: Option<CallNumber>,
    pub count: u64,
    /// Its sentence, without what can be done.
    account: String,
    pub project: Name,
    pub details: Details,
}

/// What no query asks by.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The same for repeats: one program doing one kind of thing, for one reason.
    pub cause: String,
    /// The last name of what its gravest effect acted on, which tells repeats apart.
    pub target: Name,
    lost_only_files: bool,
    pub remedy: Remedy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed: Option<Closed>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FindingFilter {
    pub since: Option<jiff::Timestamp>,
    /// The project is this folder, or lies in it.
    pub project: Option<Name>,
    pub severity: Option<Severity>,
    pub with_closed: bool,
}

impl FindingFilter {
    pub fn passes(&self, row: &FindingRow) -> bool {
        Some(row.time) >= self.since
            && Some(row.severity) >= self.severity
            && self.project.as_ref().is_none_or(|own| path::is_within(own, &row.project))
            && (self.with_closed || row.state() == State::Open)
    }
}

fn cause_of(finding: &Finding) -> String {
    let lead = &finding.lead;
    let program = lead.culprit().map(|Image { program, .. }| {
        // The first operand is a subcommand for git, and for `rm` a file.
        (
            &program.path,
            program.subcommand.as_ref().filter(|word| !target_of(lead).contains_str(&***word)),
        )
    });
    let text = lead
        .call
        .as_ref()
        .filter(|_| lead.is_by_shell || lead.is_by_agent)
        .map(|call| (&call.command, &call.writes));
    let rule = lead.ruling.rule.as_ref().map(|rule| &rule.id);
    let cause = (finding.reason, rule, lead.effect.action.kind(), program, text);
    blake3::hash(&serde_json::to_vec(&cause).unwrap_or_default()).to_hex()[..16].into()
}

fn parsed<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    Ok(T::deserialize(StrDeserializer::<value::Error>::new(row.get_ref(column)?.as_str()?))?)
}

impl FindingRow {
    pub fn of(finding: &Finding, tally: &Tally, session: &str) -> Self {
        let Finding { number, severity, reason, count, .. } = *finding;
        let call = finding.lead.call.as_ref();
        Self {
            session: session.into(),
            user: tally.start.user,
            number,
            time: tally.time_of(finding),
            severity,
            reason,
            call: call.map(|call| call.number),
            count,
            account: finding.account(),
            project: tally.project_of(finding).clone(),
            details: Details {
                conversation: call
                    .map(|call| call.conversation.clone())
                    .filter(|own| !own.is_empty()),
                cause: cause_of(finding),
                target: path::file_name(&target_of(&finding.lead)).into(),
                lost_only_files: finding.lost_only_files(),
                remedy: finding.remedy.clone(),
                closed: finding.closed.clone(),
            },
        }
    }

    pub fn id(&self) -> String {
        format!("{}.f{}", Escaped(&self.session), self.number)
    }

    pub fn state(&self) -> State {
        self.details.state(self.count)
    }

    pub fn sentence(&self) -> String {
        let advice = self.details.remedy.sentence(&self.id(), self.details.lost_only_files);
        format!(
            "{}{}",
            Escaped(&self.account),
            advice.map(|own| format!(" {own}")).unwrap_or_default()
        )
    }
}

impl Details {
    fn state(&self, count: u64) -> State {
        standing::state(count, &self.remedy, self.closed.as_ref())
    }
}

/// What became of a finding after it was raised.
enum Sequel {
    Recovery(Step, u64),
    /// With the count of effects that it had by then, if that was in the same commit.
    Triage(Arc<Triage>, Option<u64>),
}

/// What one commit adds.
#[derive(Default)]
pub struct FindingRows {
    grown: BTreeMap<u32, FindingRow>,
    sequels: Vec<(u32, Sequel)>,
}

impl FindingRows {
    pub fn add(&mut self, row: FindingRow) {
        self.grown.insert(row.number, row);
    }

    pub fn note(&mut self, body: &Body) {
        match body {
            Body::Triaged(triage) => {
                let count = self.grown.get(&triage.finding).map(|row| row.count);
                self.sequels.push((triage.finding, Sequel::Triage(triage.clone(), count)));
            }
            Body::Recovery(recovery) => {
                let of_finding = |(number, count): &(u32, u64)| {
                    (*number, Sequel::Recovery(recovery.step, *count))
                };
                self.sequels.extend(recovery.findings.iter().map(of_finding));
            }
            _ => {}
        }
    }

    pub(super) fn write(&self, database: &Connection, session: i64) -> Result<()> {
        let stored = |number: u32| -> Result<Option<(u64, Details)>> {
            let mut query = database.prepare_cached(
                "SELECT count, details FROM findings WHERE session = ? AND number = ?",
            )?;
            let row: Option<(u64, String)> =
                query.query_row((session, number), |row| row.try_into()).optional()?;
            row.map(|(count, details)| Ok((count, serde_json::from_str(&details)?))).transpose()
        };
        let mut counts_before = BTreeMap::new();
        for (number, row) in &self.grown {
            // Sequels come only by their own records, so that none counts twice.
            let (before, earlier) = stored(*number)?.unwrap_or_default();
            counts_before.insert(*number, before);
            let Details { conversation, cause, target, lost_only_files, remedy, .. } = &row.details;
            let mut details = Details {
                conversation: conversation.clone(),
                cause: cause.clone(),
                target: target.clone(),
                lost_only_files: *lost_only_files,
                ..earlier
            };
            details.remedy.copies.clone_from(&remedy.copies);
            database
                .prepare_cached("REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(params![
                    session,
                    number,
                    row.time.as_millisecond(),
                    row.severity.to_string(),
                    row.reason.to_string(),
                    row.call,
                    row.count,
                    row.account,
                    &*row.project,
                    details.state(row.count).to_string(),
                    serde_json::to_string(&details)?,
                ])?;
        }
        for (number, sequel) in &self.sequels {
            let Some((count, mut details)) = stored(*number)? else { continue };
            match sequel {
                Sequel::Recovery(step, losses) => details.remedy.note(*step, *losses),
                Sequel::Triage(triage, then) => {
                    let count = then.or(counts_before.get(number).copied()).unwrap_or(count);
                    details.closed = Some(Closed { triage: triage.clone(), count });
                }
            }
            let row = (
                details.state(count).to_string(),
                serde_json::to_string(&details)?,
                session,
                number,
            );
            database
                .prepare_cached(
                    "UPDATE findings SET state = ?, details = ? WHERE session = ? AND number = ?",
                )?
                .execute(row)?;
        }
        Ok(())
    }
}

impl Store {
    /// `user`: only that user's.
    pub(super) fn findings(
        &self,
        filter: &FindingFilter,
        user: Option<u32>,
    ) -> Result<Vec<FindingRow>> {
        let mut query = self.database.prepare_cached(
            "SELECT id, user, findings.number, time, severity, reason, call, count, sentence, project, details
             FROM findings CROSS JOIN sessions ON sessions.number = session
             WHERE time >= :since AND (:all OR state = 'open') AND coalesce(user = :user, 1)
               AND (:project IS NULL OR substr(project, 1, length(:project)) = :project)",
        )?;
        let since = filter.since.map_or(0, jiff::Timestamp::as_millisecond);
        let project = filter.project.as_deref();
        let wanted = named_params! {":since": since, ":all": filter.with_closed, ":user": user, ":project": project};
        let rows = query.query_and_then(wanted, |row| -> Result<_> {
            Ok(FindingRow {
                session: row.get(0)?,
                user: row.get(1)?,
                number: row.get(2)?,
                time: jiff::Timestamp::from_millisecond(row.get(3)?)?,
                severity: parsed(row, 4)?,
                reason: parsed(row, 5)?,
                call: row.get(6)?,
                count: row.get(7)?,
                account: row.get(8)?,
                project: row.get_ref(9)?.as_bytes()?.into(),
                details: serde_json::from_slice(row.get_ref(10)?.as_bytes()?)?,
            })
        })?;
        rows.filter(|row| row.as_ref().map_or(true, |row| filter.passes(row))).collect()
    }

    pub(super) fn open_counts(&self, user: Option<u32>) -> Result<Vec<(Severity, u64)>> {
        let mut query = self.database.prepare_cached(
            "SELECT severity, count(*) FROM findings CROSS JOIN sessions ON sessions.number = session
             WHERE state = 'open' AND coalesce(user = ?, 1) GROUP BY severity",
        )?;
        query.query_and_then([user], |row| Ok((parsed(row, 0)?, row.get(1)?)))?.collect()
    }

    /// Whether it has an open finding that is high or critical.
    pub(super) fn has_open_high_finding(&self, session: &Listing) -> Result<bool> {
        let mut query = self.database.prepare_cached(
            "SELECT EXISTS (SELECT 1 FROM findings WHERE session = ?1 AND state = 'open' AND severity IN ('high', 'critical'))
             FROM indexed_sessions WHERE session = ?1",
        )?;
        let indexed = query.query_row([session.number], |row| row.get(0)).optional()?;
        // An older session may not be indexed yet.
        let by_summary = || session.summary.findings.range(Severity::High..).next().is_some();
        Ok(indexed.unwrap_or_else(by_summary))
    }
}
