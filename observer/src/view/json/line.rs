//! The types of line.

use std::io::{self, Write};

use observer_core::{
    record::{self, CallNumber, Cause, Mode, ModeChange},
    verdict::Judged,
};
use serde::Serialize;

use super::{
    effect::{Effect, Finding},
    id::Id,
    session::{Call, Session},
    writer::write_line,
};
use crate::{
    store::{Downtime, archive::Chain},
    view::{report::Report, words},
};

/// One line of an observer's export or tail.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line<'a> {
    /// The first line of an export.
    Session(Box<Session<'a>>),
    /// A tool call, with its last decision.
    Call(Box<Call<'a>>),
    /// A conversation's mode from this time on.
    Mode {
        conversation: &'a str,
        mode: Mode,
        #[serde(skip_serializing_if = "Option::is_none")]
        detail: Option<&'a str>,
        time: jiff::Timestamp,
    },
    /// Something that a process did.
    Effect(Box<Effect<'a>>),
    /// That effect passed work to something outside the watched tree.
    Handoff { effect: Id<'a>, to: &'a str },
    /// The unexplained effects of one call and reason.
    Finding(Box<Finding<'a>>),
    /// In the tail only: a finding that has grown.
    FindingUpdate(Box<Finding<'a>>),
    /// In the tail only: a guard left no record of a call.
    FailedOpen { call: Id<'a>, guard: &'a str },
    /// Something that was not seen.
    Gap {
        cause: Cause,
        detail: &'a str,
        /// How many events or records.
        #[serde(skip_serializing_if = "Option::is_none")]
        lost: Option<u64>,
        /// When it was first met.
        time: jiff::Timestamp,
        /// In words that are safe to print.
        summary: String,
    },
    /// In the tail and in a period's export: no daemon was watching.
    Downtime {
        from: jiff::Timestamp,
        /// Null while it lasts.
        until: Option<jiff::Timestamp>,
        summary: String,
    },
    /// A batch of the stored records, in base64, from which the file is read back.
    Records { first: i64, checks: String, body: String },
    /// The last line of an export that has no filter.
    Chain(Chain),
}

impl<'a> Line<'a> {
    pub fn session(session: Session<'a>) -> Self {
        Self::Session(Box::new(session))
    }

    pub fn effect(report: &'a Report, judged: &'a Judged) -> Self {
        Self::Effect(Box::new(Effect::new(report, judged)))
    }

    pub fn handoff(report: &'a Report, judged: &'a Judged) -> Option<Self> {
        Some(Self::Handoff {
            effect: Id::new(report, 'e', judged.number),
            to: judged.handoff.as_ref()?,
        })
    }

    pub fn mode(time: jiff::Timestamp, change: &'a ModeChange) -> Self {
        Self::Mode {
            conversation: &change.conversation,
            mode: change.mode,
            detail: change.detail.as_deref(),
            time,
        }
    }

    pub fn failed_open(report: &'a Report, call: CallNumber, guard: &'a str) -> Self {
        Self::FailedOpen { call: Id::new(report, 'c', call), guard }
    }

    pub fn gap(gap: &'a record::Gap, time: jiff::Timestamp) -> Self {
        let (lost, summary) = ((gap.lost > 0).then_some(gap.lost), words::gap_line(gap));
        Self::Gap { cause: gap.cause, detail: &gap.detail, lost, time, summary }
    }

    pub fn downtime(downtime: Downtime) -> Self {
        Self::Downtime {
            from: downtime.from,
            until: downtime.until,
            summary: downtime.in_words(words::utc_second),
        }
    }

    pub fn write_of(&self, report: &Report, out: &mut impl Write) -> io::Result<()> {
        self.write_marked(Some(&report.id), out)
    }

    /// Adds a `session` field, since the tail mixes sessions.
    pub fn write_marked(&self, session: Option<&str>, out: &mut impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Marked<'a> {
            #[serde(flatten)]
            line: &'a Line<'a>,
            session: Option<&'a str>,
        }
        write_line(out, &Marked { line: self, session })
    }
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;

    #[test]
    fn the_checked_in_schema_is_that_of_the_types() {
        let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
        let schema = serde_json::to_string_pretty(&generator.into_root_schema_for::<super::Line>())
            .unwrap()
            + "\n";
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/export.schema.json");
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(file, &schema).unwrap();
        }
        assert!(
            std::fs::read_to_string(file).unwrap() == schema,
            "run this test with UPDATE_SCHEMA=1"
        );
    }
}
