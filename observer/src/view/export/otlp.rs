//! OTLP/JSON: an `invoke_agent` span for the session and an `execute_tool` span for each call, with
//! effects and findings as their events.

use std::{borrow::Cow, io::Write, ops::Range};

use anyhow::Result;
use bstr::ByteSlice;
use observer_core::{
    name::Name,
    record::{Action, CallNumber, Outcome, Time},
    verdict::{Judged, target_of},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{excerpt::Excerpt, job::Job, spool::Spool};
use crate::view::{
    json,
    report::{CallRow, Report},
    words,
};

const INTERNAL: u8 = 1;
const ERROR: u8 = 2;

#[derive(Serialize)]
struct Attribute<'a> {
    key: &'static str,
    value: AnyValue<'a>,
}

#[derive(Serialize)]
enum AnyValue<'a> {
    #[serde(rename = "stringValue")]
    Text(Cow<'a, str>),
    #[serde(rename = "boolValue")]
    Flag(bool),
    /// 64-bit numbers travel as text.
    #[serde(rename = "intValue")]
    Number(String),
}

#[derive(Default, Serialize)]
struct Attributes<'a>(Vec<Attribute<'a>>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    time_unix_nano: String,
    name: &'static str,
    attributes: Attributes<'a>,
}

impl<'a> Attributes<'a> {
    fn with(mut self, key: &'static str, value: Option<AnyValue<'a>>) -> Self {
        self.0.extend(value.map(|value| Attribute { key, value }));
        self
    }

    fn text(self, key: &'static str, value: impl ToString) -> Self {
        self.maybe(key, Some(value))
    }

    fn maybe(self, key: &'static str, value: Option<impl ToString>) -> Self {
        self.with(key, value.map(|value| AnyValue::Text(value.to_string().into())))
    }

    fn name(self, key: &'static str, value: Option<&'a Name>) -> Self {
        self.with(key, value.map(|name| AnyValue::Text(name.to_str_lossy())))
    }

    fn number(self, key: &'static str, value: impl Into<u64>) -> Self {
        self.with(key, Some(AnyValue::Number(value.into().to_string())))
    }

    fn flag(self, key: &'static str, is_set: bool) -> Self {
        self.with(key, is_set.then_some(AnyValue::Flag(true)))
    }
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

pub(super) fn write(out: &mut impl Write, job: &mut Job, excerpt: &Excerpt) -> Result<()> {
    let (report, mut spool, mut item) = (&excerpt.report, Spool::default(), Vec::new());
    let mut add = |owner: Option<CallNumber>, name, time, attributes: Attributes| {
        item.clear();
        json::write(
            &mut item,
            &Event { time_unix_nano: nanoseconds(report, time), name, attributes },
        )?;
        spool.add(owner, &item)
    };
    let owner = |judged: &Judged| judged.call.as_ref().map(|call| call.number);
    // Findings come first, since a reader that keeps only so many events must keep these.
    for finding in excerpt.findings() {
        let attributes = Attributes::default()
            .text("observer.finding.id", report.id_of('f', finding.number))
            .text("observer.finding.summary", finding.sentence(&report.id))
            .number("observer.finding.count", finding.count)
            .text("observer.reason", finding.reason)
            .maybe("observer.stake", finding.lead.stake)
            .text("observer.severity", finding.severity)
            .maybe("observer.finding.version", finding.raised_by.as_ref().map(|by| &by.version))
            .maybe("observer.finding.policy", finding.raised_by.as_ref().map(|by| &by.policy));
        add(owner(&finding.lead), "observer.finding", finding.lead.time, attributes)?;
    }
    for gap in &report.tally.gaps {
        let attributes = Attributes::default()
            .text("observer.gap.cause", gap.cause)
            .text("observer.gap.detail", words::gap_line(gap));
        add(None, "observer.gap", report.tally.span().end, attributes)?;
    }
    job.effects(excerpt, |judged| {
        Ok(add(owner(judged), "observer.effect", judged.time, effect(report, judged))?)
    })?;

    let agent = report.tally.summary.agent.as_deref().unwrap_or("unknown");
    let resource = Attributes::default()
        .text("service.name", agent)
        .text("host.name", &report.tally.start.host);
    write!(out, r#"{{"resourceSpans":[{{"resource":{{"attributes":"#)?;
    json::write(out, &resource)?;
    write!(
        out,
        r#"}},"scopeSpans":[{{"scope":{{"name":"observer","version":"{}"}},"spans":["#,
        env!("CARGO_PKG_VERSION")
    )?;
    write_span(out, &session_span(excerpt, agent), &mut spool, None)?;
    for row in excerpt.calls() {
        out.write_all(b",")?;
        write_span(out, &call_span(report, row), &mut spool, Some(row.call.number))?;
    }
    Ok(out.write_all(b"]}]}]}\n")?)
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
