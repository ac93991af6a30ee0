//! What a tail must get to someone, in each form that it can take.

use std::io::{self, Write};

use observer_core::{
    finding::Finding,
    record::{Gap, Severity},
};
use serde_json::Value;

use crate::{
    store::Downtime,
    view::{
        json::{self, Line},
        ocsf,
        otlp::{self, Log},
        report::{Report, TRIMMED_EFFECT_IDS},
        text::live,
        words,
    },
};

#[derive(Clone, Copy)]
pub enum Alert<'a> {
    /// `is_news`: it is new, or graver than it was. Otherwise it has only grown.
    Finding {
        report: &'a Report,
        finding: &'a Finding,
        is_news: bool,
    },
    /// The report's latest.
    Gap(&'a Report, &'a Gap),
    Downtime(Downtime),
}

fn latest_gap(report: &Report) -> usize {
    report.tally.gaps.len().saturating_sub(1)
}

impl Alert<'_> {
    pub fn severity(self) -> Severity {
        if let Self::Finding { finding, .. } = self { finding.severity } else { Severity::Medium }
    }

    pub fn write_text(self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Finding { report, finding, is_news } => {
                live::finding(out, report, finding, is_news)
            }
            Self::Gap(report, gap) => live::stamped(
                out,
                report,
                None,
                format_args!("GAP      {} [{}]", words::gap_line(gap), report.id),
            ),
            Self::Downtime(downtime) => live::downtime(out, downtime),
        }
    }

    pub fn write_json(self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Finding { report, finding, is_news } => {
                let object = Box::new(
                    json::Finding::new(report, finding).with_first_effects(TRIMMED_EFFECT_IDS),
                );
                if is_news { Line::Finding(object) } else { Line::FindingUpdate(object) }
                    .write_of(report, out)
            }
            Self::Gap(report, gap) => {
                Line::gap(gap, report.tally.gap_time(latest_gap(report))).write_of(report, out)
            }
            Self::Downtime(downtime) => Line::downtime(downtime).write_marked(None, out),
        }
    }

    pub fn to_ocsf(self, host: &str) -> Value {
        match self {
            Self::Finding { report, finding, is_news } => {
                ocsf::detection(ocsf::Events { report, filter: None }, finding, !is_news)
            }
            Self::Gap(report, gap) => {
                ocsf::gap(ocsf::Events { report, filter: None }, latest_gap(report), gap)
            }
            Self::Downtime(downtime) => ocsf::downtime(downtime, host),
        }
    }

    pub fn to_otlp(self, host: &str) -> Value {
        let of_session = |attributes: otlp::Attributes<'static>, report: &Report| {
            attributes
                .text("observer.session.id", &report.id)
                .text("user.id", report.tally.start.user)
                .maybe("gen_ai.agent.name", report.tally.summary.agent.as_ref())
        };
        let (name, time, body, attributes) = match self {
            Self::Finding { report, finding, is_news } => (
                if is_news { "observer.finding" } else { "observer.finding_update" },
                report.tally.time_of(finding),
                finding.sentence(&report.id),
                of_session(otlp::finding(report, finding), report)
                    .text("observer.project", report.tally.project_of(finding))
                    .maybe(
                        "gen_ai.conversation.id",
                        finding.lead.call.as_ref().map(|call| &call.conversation),
                    ),
            ),
            Self::Gap(report, gap) => (
                "observer.gap",
                report.tally.gap_time(latest_gap(report)),
                words::gap_line(gap),
                of_session(otlp::gap(gap), report),
            ),
            Self::Downtime(own) => (
                "observer.downtime",
                own.from,
                own.in_words(words::utc_second),
                otlp::downtime(own),
            ),
        };
        Log { name, time, severity: self.severity(), body, attributes }.into_request(host)
    }
}
