//! The lines of the tail.

use std::{
    fmt::Display,
    io::{self, Write},
};

use observer_core::{finding::Finding, record::Time, verdict::Judged};

use super::{
    finding::heading,
    style::{DIM, colour},
};
use crate::{
    store::Downtime,
    view::{report::Report, words},
};

/// One line of the tail. Without `time`, it has that of the latest record.
pub fn stamped(
    out: &mut impl Write,
    report: &Report,
    time: Option<Time>,
    line: impl Display,
) -> io::Result<()> {
    let time = time.map_or(report.tally.summary.latest, |time| report.tally.wall_time(time));
    writeln!(out, "{DIM}{}{DIM:#} {line}", words::local_time(time, "%T"))
}

pub fn downtime(out: &mut impl Write, downtime: Downtime) -> io::Result<()> {
    let time = words::local_time(downtime.until.unwrap_or(downtime.from), "%T");
    writeln!(out, "{DIM}{time}{DIM:#} DOWNTIME {}", downtime.in_words(words::local_second))
}

pub fn effect_line(report: &Report, judged: &Judged) -> String {
    let (style, reason) = (judged.ruling.severity.map_or(DIM, colour), judged.ruling.reason);
    let call = judged.call.as_ref().map(|call| format!("c{}, ", call.number)).unwrap_or_default();
    format!(
        "{style}{reason:<12}{style:#} {} {DIM}[{call}{}]{DIM:#}",
        words::effect(judged),
        report.id_of('e', judged.number)
    )
}

/// `is_news`: the finding is new, or graver than it was. Otherwise it has only grown.
pub fn finding(
    out: &mut impl Write,
    report: &Report,
    finding: &Finding,
    is_news: bool,
) -> io::Result<()> {
    if !is_news {
        let line = format_args!(
            "{DIM}         {} in all: {}{DIM:#}",
            report.id_of('f', finding.number),
            finding.sentence(&report.id)
        );
        return stamped(out, report, None, line);
    }
    let lead = &finding.lead;
    let call = lead.call.as_ref().map(|call| {
        format!(
            " Call c{} {} was {}.",
            call.number,
            words::bracketed(&words::call_text(call, 80)),
            words::decision(&lead.decision)
        )
    });
    stamped(
        out,
        report,
        Some(lead.time),
        format_args!("{}{}", heading(&finding.notice(&report.id)), call.unwrap_or_default()),
    )
}
