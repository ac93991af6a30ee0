//! OTLP/JSON: an `invoke_agent` span for the session and an `execute_tool` span for each call, with
//! effects and findings as their events.

use std::{io::Write, ops::Range};

use anyhow::Result;
use bstr::ByteSlice;
use jiff::Timestamp;
use observer_core::{
    record::{Action, CallNumber, Outcome, Time},
    verdict::{Judged, target_of},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{excerpt::Excerpt, job::Job, spool::Spool};
use crate::{
    store::Downtime,
    view::{
        json,
        otlp::{self, Attributes},
        report::{CallRow, Report},
        words,
    },
};

const INTERNAL: u8 = 1;
const ERROR: u8 = 2;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    time_unix_nano: String,
    name: &'static str,
    attributes: Attributes<'a>,
}

fn nanoseconds(report: &Report, time: Time) -> String {
    report.tally.wall_time(time).as_nanosecond().to_string()
}

/// An id is the same in every export of the session, so that a second import adds nothing.
fn hex_id(report: &Report, of: &str, bytes: usize) -> String {
    blake3::hash(format!("{} {} {of}", report.id, report.tally.summary.started).as_bytes()).to_hex()
        [..2 * bytes]
        .into()
}

pub(super) const OPENING: &str = r#"{"resourceSpans":["#;
pub(super) const CLOSING: &str = "]}\n";

/// One item of `resourceSpans`.
pub(super) fn write(out: &mut impl Write, job: &mut Job, excerpt: &Excerpt) -> Result<()> {
    let (report, mut spool, mut item) = (&excerpt.report, Spool::default(), Vec::new());
    let mut add = |owner: Option<CallNumber>, name, time: Timestamp, attributes: Attributes| {
        item.clear();
        json::write(
            &mut item,
            &Event { time_unix_nano: time.as_nanosecond().to_string(), name, attributes },
        )?;
        spool.add(owner, &item)
    };
    let owner = |judged: &Judged| judged.call.as_ref().map(|call| call.number);
    // Findings come first, since a reader that keeps only so many events must keep these.
    for finding in excerpt.findings() {
        let time = report.tally.wall_time(finding.lead.time);
        add(owner(&finding.lead), "observer.finding", time, otlp::finding(report, finding))?;
    }
    for (index, gap) in report.tally.gaps.iter().enumerate() {
        add(None, "observer.gap", report.tally.gap_time(index), otlp::gap(gap))?;
    }
    job.effects(excerpt, |judged| {
        Ok(add(
            owner(judged),
            "observer.effect",
            report.tally.wall_time(judged.time),
            effect(report, judged),
        )?)
    })?;

    let agent = report.tally.summary.agent.as_deref().unwrap_or("unknown");
    let resource = Attributes::default()
        .text("service.name", agent)
        .text("host.name", &report.tally.start.host);
    out.write_all(br#"{"resource":{"attributes":"#)?;
    json::write(out, &resource)?;
    write!(out, r#"}},"scopeSpans":[{{"scope":{},"spans":["#, otlp::scope())?;
    write_span(out, &session_span(excerpt, agent), &mut spool, None)?;
    for row in excerpt.calls() {
        out.write_all(b",")?;
        write_span(out, &call_span(report, row), &mut spool, Some(row.call.number))?;
    }
    Ok(out.write_all(b"]}]}")?)
}

/// One item of `resourceSpans`, with a trace of its own.
pub(super) fn downtime(downtime: Downtime, host: &str) -> Value {
    let id = blake3::hash(format!("downtime {host} {}", downtime.from).as_bytes()).to_hex();
    let [start, end] = [downtime.from, downtime.until.unwrap_or_else(Timestamp::now)]
        .map(|own| own.as_nanosecond().to_string());
    let span = json!({
        "traceId": id[..32], "spanId": id[32..48], "name": "observer.downtime", "kind": INTERNAL,
        "startTimeUnixNano": start, "endTimeUnixNano": end, "attributes": otlp::downtime(downtime),
        "status": {"code": ERROR, "message": downtime.in_words(words::utc_second)},
    });
    let resource = Attributes::default().text("service.name", "observer").text("host.name", host);
    json!({"resource": {"attributes": resource}, "scopeSpans": [{"scope": otlp::scope(), "spans": [span]}]})
}

fn write_span(
    out: &mut impl Write,
    span: &Value,
    spool: &mut Spool,
    owner: Option<CallNumber>,
) -> Result<()> {
    let mut text = Vec::new();
    json::write(&mut text, span)?;
    out.write_all(text.strip_suffix(b"}").unwrap_or_default())?;
    out.write_all(br#","events":["#)?;
    spool.copy(owner, out)?;
    Ok(out.write_all(b"]}")?)
}

fn span(
    report: &Report,
    id: &str,
    name: &str,
    times: Range<Time>,
    attributes: &Attributes,
) -> Value {
    json!({
        "traceId": hex_id(report, "trace", 16), "spanId": hex_id(report, id, 8), "name": name, "kind": INTERNAL,
        "startTimeUnixNano": nanoseconds(report, times.start), "endTimeUnixNano": nanoseconds(report, times.end),
        "attributes": attributes,
    })
}

fn session_span(excerpt: &Excerpt, agent: &str) -> Value {
    let report = &excerpt.report;
    let attributes = Attributes::default()
        .text("gen_ai.operation.name", "invoke_agent")
        .text("gen_ai.agent.name", agent)
        .text("observer.session.id", &report.id)
        .text("observer.session.status", report.status())
        .maybe("observer.session.continues", report.tally.summary.continues.as_ref())
        .maybe("observer.rejudged", words::rejudged(report))
        .text("observer.sensor", &report.tally.start.sensor)
        .maybe("observer.filter", excerpt.selection.description.as_ref());
    span(report, "session", &format!("invoke_agent {agent}"), report.tally.span(), &attributes)
}

fn call_span(report: &Report, row: &CallRow) -> Value {
    let (call, decision, id) = (&row.call, &row.decision, report.id_of('c', row.call.number));
    let is_refused = decision.outcome == Outcome::Refused;
    let text = words::approver_text(call);
    let attributes = Attributes::default()
        .text("gen_ai.operation.name", "execute_tool")
        .text("gen_ai.tool.name", &call.tool)
        .maybe("gen_ai.tool.call.id", call.agent_call_id.as_ref())
        .text("gen_ai.conversation.id", &call.conversation)
        .maybe("error.type", is_refused.then_some("refused"))
        .text("observer.call.id", &id)
        .name("observer.call.text", Some(&text))
        .name("observer.call.cwd", Some(&call.cwd))
        .text("observer.decision.outcome", decision.outcome)
        .text("observer.decision.by", decision.by)
        .maybe("observer.decision.detail", decision.detail.as_ref())
        .maybe("observer.screening", row.screening.as_deref().map(words::screening));
    let times = row.started..row.ended.unwrap_or(report.tally.span().end);
    let mut span = span(report, &id, &format!("execute_tool {}", call.tool), times, &attributes);
    span["parentSpanId"] = hex_id(report, "session", 8).into();
    span["status"] = if is_refused {
        json!({"code": ERROR, "message": words::decision(decision)})
    } else {
        json!({})
    };
    span
}

fn effect<'a>(report: &Report, judged: &'a Judged) -> Attributes<'a> {
    let (effect, target) = (&judged.effect, target_of(judged));
    let from = if let Action::Rename { from, .. } = &effect.action {
        Some(from.outer_path())
    } else {
        None
    };
    let started = judged
        .image
        .as_ref()
        .filter(|_| matches!(effect.action, Action::Exec(_)) && effect.errno == 0);
    Attributes::default()
        .text("observer.effect.id", report.id_of('e', judged.number))
        .text("observer.effect.kind", effect.action.kind())
        .text("observer.effect.target", target.to_str_lossy())
        .maybe("observer.effect.target_base64", target.base64())
        .name("observer.effect.from", from)
        .flag("observer.effect.late", judged.late)
        .flag("observer.effect.in_container", effect.in_container)
        .text("observer.verdict", judged.ruling.verdict())
        .text("observer.reason", judged.ruling.reason)
        .maybe("observer.stake", judged.stake)
        .flag("observer.effect.lost", judged.loss.is_some())
        .maybe("observer.finding.id", judged.finding.map(|number| report.id_of('f', number)))
        .maybe("observer.handoff", judged.handoff.as_ref())
        .number("process.pid", effect.actor.pid)
        .maybe("process.command_line", started.map(|image| words::command_line(image)))
        .maybe("error.type", effect.failed().then(|| words::errno_name(effect.errno)))
}
