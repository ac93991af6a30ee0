//! What an export's filters leave. They never change the session's answer, and gaps pass them all.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use observer_core::{
    name::Escaped,
    record::CallNumber,
    verdict::{Judged, Output},
};

use crate::view::{
    filter::{Filter, moment},
    report::{CallRow, Report},
};

const CONVERSATIONS_TO_LIST: usize = 10;

#[derive(Default, clap::Args)]
pub struct Filters {
    #[command(flatten)]
    effects: Filter,
    /// Only this conversation, with its subagents
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Only from then on: 2026-12-25T09:00Z, a local date or time, or an age such as 7d. With no session, it takes all that ran since
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<Timestamp>,
}

impl Filters {
    pub(super) fn has_conversation(&self) -> bool {
        self.conversation.is_some()
    }
}

pub struct Selection<'a> {
    filters: &'a Filters,
    /// The filters as flags, if there are any.
    pub description: Option<String>,
    conversations: HashSet<String>,
    /// The calls with an effect that passes.
    calls: HashSet<CallNumber>,
    findings: HashSet<u32>,
}

impl<'a> Selection<'a> {
    pub fn new(filters: &'a Filters) -> Self {
        let conversation =
            filters.conversation.as_ref().map(|name| format!("--conversation {}", Escaped(name)));
        let flags = filters
            .effects
            .flags()
            .chain(conversation)
            .chain(filters.since.map(|since| format!("--since {since:.0}")));
        Self {
            filters,
            description: Some(flags.collect::<Vec<_>>().join(" "))
                .filter(|flags| !flags.is_empty()),
            conversations: filters.conversation.iter().cloned().collect(),
            calls: HashSet::new(),
            findings: HashSet::new(),
        }
    }

    /// Call it in the first pass. Returns true for an effect that passes.
    pub fn take(&mut self, report: &Report, output: &Output) -> bool {
        match output {
            Output::Call(call, _)
                if call
                    .parent_conversation
                    .as_ref()
                    .is_some_and(|parent| self.conversations.contains(parent)) =>
            {
                self.conversations.insert(call.conversation.clone());
                false
            }
            Output::Effect(judged) if self.passes(report, judged) => {
                self.calls.extend(judged.call.as_ref().map(|call| call.number));
                self.findings.extend(judged.finding);
                true
            }
            _ => false,
        }
    }

    pub fn is_narrower_than_time(&self) -> bool {
        self.filters.effects.is_set() || self.filters.has_conversation()
    }

    /// Whether the session has the conversation that was asked for, if one was.
    pub fn applies_to(&self, report: &Report) -> bool {
        self.filters.conversation.is_none()
            || report.calls.values().any(|row| self.has_conversation(&row.call.conversation))
    }

    /// A mistyped conversation must not pass for one that did nothing.
    pub fn check(&self, report: &Report) -> Result<()> {
        let known: BTreeSet<_> = report.calls.values().map(|row| &row.call.conversation).collect();
        let listed =
            known.iter().take(CONVERSATIONS_TO_LIST).map(|name| format!("\n  {}", Escaped(name)));
        ensure!(
            self.applies_to(report),
            "session {} has no such conversation. It has {}:{}",
            report.id,
            known.len(),
            listed.collect::<String>()
        );
        Ok(())
    }

    pub fn has_conversation(&self, name: &str) -> bool {
        self.filters.conversation.is_none() || self.conversations.contains(name)
    }

    pub fn passes(&self, report: &Report, judged: &Judged) -> bool {
        self.filters.effects.passes(judged)
            && self.filters.since.is_none_or(|since| report.tally.wall_time(judged.time) >= since)
            && (self.filters.conversation.is_none()
                || judged
                    .call
                    .as_ref()
                    .is_some_and(|call| self.has_conversation(&call.conversation)))
    }

    pub fn has_call(&self, report: &Report, row: &CallRow) -> bool {
        let is_recent = || {
            self.filters
                .since
                .zip(row.ended)
                .is_none_or(|(since, ended)| report.tally.wall_time(ended) >= since)
        };
        self.calls.contains(&row.call.number)
            || (!self.filters.effects.is_set()
                && self.has_conversation(&row.call.conversation)
                && is_recent())
    }

    pub fn has_finding(&self, number: u32) -> bool {
        self.findings.contains(&number)
    }
}
