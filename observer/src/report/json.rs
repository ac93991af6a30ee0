//! The objects of JSON Lines output. `docs/export.md` lists their fields, which are a promise.

use std::io::{self, Write};

use bstr::ByteSlice;
use serde::Serialize;
use serde_json::{Map, Serializer, Value, json, ser::Formatter};

use super::{CallRow, Finding, Report, Summary, words};
use crate::{
    judge::Judged,
    name::{self, Name},
    record::{Action, CallNumber, Exec, FORMAT, File, Gap, ModeChange, Screening},
};

pub struct Line(Map<String, Value>);

/// Escapes what JSON allows raw but a terminal would act on, such as a bidi override.
struct Printable;

impl Formatter for Printable {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        for piece in text.split_inclusive(name::is_hidden) {
            let shown = piece.trim_end_matches(name::is_hidden);
            out.write_all(shown.as_bytes())?;
            piece[shown.len()..]
                .encode_utf16()
                .try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        }
        Ok(())
    }
}

impl Line {
    fn new(kind: &str) -> Self {
        Self(Map::new()).with("type", kind)
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.0.insert(key.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    fn maybe(self, key: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    fn flag(self, key: &str, is_set: bool) -> Self {
        self.maybe(key, is_set.then_some(true))
    }

    fn name<'a>(self, key: &str, name: impl Into<Option<&'a Name>>) -> Self {
        let Some(name) = name.into() else { return self };
        let exact = name.base64();
        let line = self.with(key, name.to_str_lossy());
        exact.into_iter().fold(line, |line, exact| line.with(&format!("{key}_base64"), exact))
    }

    fn names(self, key: &str, names: &[Name]) -> Self {
        use base64::Engine;
        let is_lossy = names.iter().any(|name| !name.is_utf8());
        let exact = is_lossy.then(|| {
            names
                .iter()
                .map(|name| base64::prelude::BASE64_STANDARD.encode(&**name))
                .collect::<Vec<_>>()
        });
        self.with(key, names.iter().map(|name| name.to_str_lossy()).collect::<Vec<_>>())
            .maybe(&format!("{key}_base64"), exact)
    }

    fn file(self, file: &File) -> Self {
        self.name("path", file.outer_path())
            .name("container_path", file.host.as_ref().map(|_| &file.path))
            .name("given", &file.given)
            .flag("best_effort", file.best_effort)
            .flag("partial", file.partial)
    }

    fn exec(self, exec: &Exec) -> Self {
        self.name("script", &exec.script)
            .name("cwd", &exec.cwd)
            .names("argv", &exec.argv)
            .with("argv_cut", exec.argv_cut)
            .with("argv_bytes", exec.argv_bytes)
            .flag("fileless", exec.fileless)
            .flag("gains_privilege", exec.gains_privilege)
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.0.serialize(&mut Serializer::with_formatter(&mut *out, Printable))?;
        out.write_all(b"\n")
    }
}

pub fn listing(id: &str, summary: &Summary, is_running: bool) -> Line {
    Line::new("session")
        .with("id", id)
        .with("format", FORMAT)
        .with("started", summary.started)
        .with("agent", &summary.agent)
        .with("status", summary.status(is_running))
        .with("running", is_running)
        .with("exit_status", summary.exit_status)
        .with("counts", json!({
            "calls": summary.calls, "effects": summary.effects, "unexplained": summary.unexplained, "unknown": summary.unknown,
            "findings": summary.findings, "gaps": summary.gaps, "handoffs": summary.handoffs, "failed_open": summary.failed_open,
            "unasked_deletes": summary.unasked_deletes, "unasked_hosts": summary.unasked_hosts,
        }))
}

pub fn session(report: &Report) -> Line {
    let start = &report.start;
    listing(&report.id, &report.summary, report.is_running)
        .names("argv", &start.command)
        .name("cwd", &start.cwd)
        .with("user", start.user)
        .with("kernel", &start.kernel)
        .with("sensor", &start.sensor)
        .with("sensor_limits", &start.sensor_limits)
        .with("observer_version", &start.observer_version)
        .with(
            "outlived",
            report
                .outlived
                .iter()
                .map(|(pid, command)| Line(Map::new()).with("pid", pid).name("command", command).0)
                .collect::<Vec<_>>(),
        )
        .with("offline", report.is_offline)
        .with("disabled_toolsets", &report.disabled_toolsets)
        .with("accepted", &report.accepted)
}

pub fn call(report: &Report, row: &CallRow) -> Line {
    let call = &row.call;
    Line::new("call")
        .with("id", report.id_of('c', call.number))
        .with("conversation", &call.conversation)
        .maybe("parent_conversation", call.parent_conversation.as_ref())
        .maybe("platform", call.platform.as_ref())
        .maybe("sender", call.sender.as_ref())
        .maybe("container", call.container.as_ref())
        .maybe("screening", row.screening.as_ref())
        .with("agent_call_id", &call.agent_call_id)
        .with("tool", &call.tool)
        .name("cwd", &call.cwd)
        .with("outcome", row.decision.outcome)
        .with("by", row.decision.by)
        .maybe("detail", row.decision.detail.as_ref())
        .with("started", report.wall_time(row.started))
        .with("ended", row.ended.map(|time| report.wall_time(time)))
        .name("command", &call.command)
        .name("code", &call.code)
        .flag("cut", call.cut)
        .names("writes", &call.writes)
        .names("deletes", &call.deletes)
        .names("urls", &call.urls)
        .maybe("types_into", call.types_into.map(|number| report.id_of('c', number)))
        .maybe("names_nothing", row.unreadable.map(|why| why.to_string()))
}

pub fn effect(report: &Report, judged: &Judged) -> Line {
    let (effect, ruling) = (&judged.effect, &judged.ruling);
    let line = Line::new("effect")
        .with("id", report.id_of('e', judged.number))
        .with("kind", effect.action.kind())
        .with("call", judged.call.as_ref().map(|call| report.id_of('c', call.number)))
        .with("verdict", ruling.verdict())
        .with("reason", ruling.reason);
    let line = match &effect.action {
        Action::Exec(exec) if effect.errno != 0 => line.file(&exec.file),
        Action::Exec(exec) => line.file(&exec.file).exec(exec),
        Action::Write { file, created, .. } => line.file(file).with("created", created),
        Action::Chmod { file, .. } => line.file(file),
        Action::Unlink { file, folder } => line.file(file).with("folder", folder),
        Action::Rename { file, from, exchange, .. } => line
            .file(file)
            .name("from", from.outer_path())
            .name("from_given", &from.given)
            .flag("exchange", *exchange),
        Action::Create { file, what, target } => {
            line.file(file).with("what", what).name("target", target)
        }
        Action::Forgery { .. } => {
            line.name("address", &super::target_of(judged)).with("forged_report", true)
        }
        Action::Connect(address) => line
            .name("address", &address.to_name())
            .maybe("host", judged.host.as_ref())
            .flag("datagram", effect.datagram),
    };
    line.with("time", report.wall_time(judged.time))
        .with("pid", effect.actor.pid)
        .name("program", judged.image.as_ref().map(|image| &image.program.path))
        .with("errno", effect.errno)
        .maybe("error", (effect.errno != 0).then(|| words::errno_name(effect.errno)))
        .with("late", judged.late)
        .flag("in_container", effect.in_container)
        .maybe("mode", ruling.mode)
        .maybe("rule", ruling.rule.as_ref().map(|rule| &rule.id))
        .maybe("severity", ruling.severity)
        .maybe("finding", judged.finding.map(|number| report.id_of('f', number)))
}

pub fn handoff(report: &Report, judged: &Judged) -> Option<Line> {
    let to = judged.handoff.as_ref()?;
    Some(Line::new("handoff").with("effect", report.id_of('e', judged.number)).with("to", to))
}

pub fn finding(report: &Report, finding: &Finding) -> Line {
    let lead = &finding.lead;
    let process = |image: &crate::judge::Image| {
        let argv = image.exec().map_or(&[][..], |exec| &exec.argv);
        Line(Map::new())
            .with("pid", image.pid())
            .name("program", &image.program.path)
            .names("argv", argv)
            .0
    };
    let related = finding
        .related
        .iter()
        .map(|(relation, call)| json!({"relation": relation, "call": report.id_of('c', *call)}));
    Line::new("finding")
        .with("id", report.id_of('f', finding.number))
        .with("reason", finding.reason)
        .with("severity", finding.severity)
        .with("summary", finding.sentence())
        .with("why", words::because(lead))
        .with("call", lead.call.as_ref().map(|call| report.id_of('c', call.number)))
        .maybe("outcome", lead.call.as_ref().map(|_| lead.decision.outcome))
        .maybe("by", lead.call.as_ref().map(|_| lead.decision.by))
        .with("time", report.wall_time(lead.time))
        .with("processes", words::chain(lead).into_iter().map(process).collect::<Vec<_>>())
        .with("related", related.collect::<Vec<_>>())
        .with("count", finding.count)
        .with(
            "effects",
            finding.effects.iter().map(|number| report.id_of('e', *number)).collect::<Vec<_>>(),
        )
}

pub fn mode(time: jiff::Timestamp, change: &ModeChange) -> Line {
    Line::new("mode")
        .with("conversation", &change.conversation)
        .with("mode", change.mode)
        .maybe("detail", change.detail.as_ref())
        .with("time", time)
}

pub fn failed_open(report: &Report, call: CallNumber, screening: &Screening) -> Line {
    Line::new("failed_open").with("call", report.id_of('c', call)).with("guard", &screening.guard)
}

pub fn gap(gap: &Gap) -> Line {
    Line::new("gap")
        .with("cause", gap.cause)
        .with("detail", &gap.detail)
        .maybe("lost", (gap.lost > 0).then_some(gap.lost))
}
