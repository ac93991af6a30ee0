//! Chrome trace JSON: calls and processes as slices, effects as instants, and an arrow from each
//! call to its findings.

use std::{
    collections::{BTreeSet, HashMap},
    io::{self, Write},
    ops::Range,
};

use anyhow::Result;
use observer_core::{
    record::{Action, CallNumber, Time},
    verdict::{Judged, Output, target_of},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{excerpt::Excerpt, job::Job};
use crate::view::{json, report::Report, words};

/// The trace's `pid`s. Its `tid`s are lanes, since the slices of one must not overlap.
#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
enum Group {
    Findings = 1,
    Calls,
    Processes,
}

type Track = (Group, u32);

#[derive(Default)]
struct Lanes {
    /// By when they became free.
    free: BTreeSet<(Time, u32)>,
    count: u32,
}

struct Process {
    track: Track,
    times: Range<Time>,
    name: String,
    call: Option<String>,
}

struct Trace<'a, W> {
    out: &'a mut W,
    report: &'a Report,
    lanes: HashMap<Group, Lanes>,
    running: HashMap<u32, Process>,
}

#[derive(Serialize)]
struct Event<'a> {
    ph: &'static str,
    name: &'a str,
    cat: &'a str,
    pid: u8,
    tid: u32,
    ts: u64,
    #[serde(flatten)]
    more: Value,
}

pub(super) fn write(out: &mut impl Write, job: &mut Job, excerpt: &Excerpt) -> Result<()> {
    let report = &excerpt.report;
    let about = json!({
        "session": report.id, "result": words::answer(&report.tally.summary, report.is_running),
        "started": report.tally.summary.started, "filter": excerpt.selection.description,
        "rejudged": words::rejudged(report), "continues": report.tally.summary.continues,
    });
    write!(out, r#"{{"displayTimeUnit":"ms","otherData":"#)?;
    json::write(out, &about)?;
    write!(out, r#","traceEvents":["#)?;
    let names = [Group::Findings, Group::Calls, Group::Processes].map(|group| {
        json!({"ph": "M", "name": "process_name", "cat": "__metadata", "pid": group as u8, "tid": 0, "ts": 0, "args": {"name": group.to_string()}}).to_string()
    });
    out.write_all(names.join(",\n").as_bytes())?;

    let mut trace = Trace { out, report, lanes: HashMap::new(), running: HashMap::new() };
    let calls = trace.calls(excerpt)?;
    trace.findings(excerpt, &calls)?;
    job.stream(excerpt, |output| match output {
        Output::Effect(judged) => Ok(trace.effect(judged)?),
        Output::Exit { pid, time, .. } => Ok(trace.end_process(*pid, *time)?),
        _ => Ok(()),
    })?;
    for pid in trace.running.keys().copied().collect::<BTreeSet<_>>() {
        trace.end_process(pid, 0)?;
    }
    Ok(out.write_all(b"]}\n")?)
}

impl<W: Write> Trace<'_, W> {
    fn micros(&self, time: Time) -> u64 {
        time.saturating_sub(self.report.tally.span().start) / 1000
    }

    fn event(
        &mut self,
        ph: &'static str,
        (name, cat): (&str, &str),
        (group, tid): Track,
        time: Time,
        more: Value,
    ) -> io::Result<()> {
        self.out.write_all(b",\n")?;
        let event = Event { ph, name, cat, pid: group as u8, tid, ts: self.micros(time), more };
        json::write(self.out, &event)
    }

    fn take_lane(&mut self, group: Group, from: Time) -> io::Result<Track> {
        let lanes = self.lanes.entry(group).or_default();
        if let Some((_, lane)) = lanes.free.extract_if(..(from, 0), |_| true).next() {
            return Ok((group, lane));
        }
        lanes.count += 1;
        // A viewer takes a thread's id to be unique across processes.
        let track = (group, 4 * lanes.count + group as u32);
        let name = json!({"args": {"name": format!("Lane {}", lanes.count)}});
        self.event("M", ("thread_name", "__metadata"), track, 0, name)?;
        Ok(track)
    }

    /// Frees the lane after it.
    fn slice(
        &mut self,
        label: (&str, &str),
        track: Track,
        times: Range<Time>,
        args: &Value,
    ) -> io::Result<()> {
        let duration = self.micros(times.end).saturating_sub(self.micros(times.start)).max(1);
        self.lanes
            .entry(track.0)
            .or_default()
            .free
            .insert((times.end.max(times.start).saturating_add(2000), track.1));
        self.event("X", label, track, times.start, json!({"dur": duration, "args": args}))
    }

    fn calls(&mut self, excerpt: &Excerpt) -> io::Result<HashMap<CallNumber, (Track, Time)>> {
        let (report, mut places) = (self.report, HashMap::new());
        for row in excerpt.calls() {
            let (call, track) = (&row.call, self.take_lane(Group::Calls, row.started)?);
            let args = json!({
                "id": report.id_of('c', call.number), "conversation": call.conversation, "text": words::call_text(call, 4096),
                "outcome": row.decision.outcome, "by": row.decision.by,
            });
            let times = row.started..row.ended.unwrap_or(report.tally.span().end);
            self.slice((&words::call_text(call, 80), "call"), track, times, &args)?;
            places.insert(call.number, (track, row.started));
        }
        Ok(places)
    }

    fn findings(
        &mut self,
        excerpt: &Excerpt,
        calls: &HashMap<CallNumber, (Track, Time)>,
    ) -> io::Result<()> {
        let (report, mut findings) = (self.report, excerpt.findings());
        findings.sort_by_key(|finding| finding.lead.time);
        for finding in findings {
            let (lead, track) =
                (&finding.lead, self.take_lane(Group::Findings, finding.lead.time)?);
            let args = json!({
                "id": report.id_of('f', finding.number), "severity": finding.severity, "reason": finding.reason,
                "stake": finding.lead.stake,
                "why": words::because(lead), "count": finding.count, "raised_by": finding.raised_by,
            });
            self.slice(
                (&finding.sentence(&report.id), "finding"),
                track,
                lead.time..lead.time,
                &args,
            )?;
            if let Some(&(from, started)) =
                lead.call.as_ref().and_then(|call| calls.get(&call.number))
            {
                self.event(
                    "s",
                    ("unexplained", "flow"),
                    from,
                    started,
                    json!({"id": finding.number}),
                )?;
                self.event(
                    "f",
                    ("unexplained", "flow"),
                    track,
                    lead.time,
                    json!({"id": finding.number, "bp": "e"}),
                )?;
            }
        }
        for gap in &report.tally.gaps {
            self.event(
                "i",
                (&words::gap_line(gap), "gap"),
                (Group::Findings, 0),
                report.tally.span().end,
                json!({"s": "g", "args": {"cause": gap.cause}}),
            )?;
        }
        Ok(())
    }

    fn effect(&mut self, judged: &Judged) -> io::Result<()> {
        let (report, effect, time) = (self.report, &judged.effect, judged.time);
        let (pid, call) =
            (effect.actor.pid, judged.call.as_ref().map(|call| report.id_of('c', call.number)));
        if matches!(effect.action, Action::Exec(_)) && effect.errno == 0 {
            self.end_process(pid, time)?;
        }
        let mut process = if let Some(process) = self.running.remove(&pid) {
            process
        } else {
            let name = judged
                .image
                .as_deref()
                .map_or_else(|| format!("Process {pid}"), words::command_line);
            Process {
                track: self.take_lane(Group::Processes, time)?,
                times: time..time,
                name,
                call: call.clone(),
            }
        };
        process.times.end = process.times.end.max(time);
        let args = json!({
            "id": report.id_of('e', judged.number), "call": call, "verdict": judged.ruling.verdict(), "reason": judged.ruling.reason,
            "stake": judged.stake,
            "finding": judged.finding.map(|number| report.id_of('f', number)), "target_base64": target_of(judged).base64(),
        });
        self.event(
            "i",
            (&words::effect(judged), effect.action.kind()),
            process.track,
            time,
            json!({"s": "t", "args": args}),
        )?;
        self.running.insert(pid, process);
        Ok(())
    }

    /// No earlier than its last effect.
    fn end_process(&mut self, pid: u32, time: Time) -> io::Result<()> {
        let Some(Process { track, times, name, call }) = self.running.remove(&pid) else {
            return Ok(());
        };
        self.slice(
            (&name, "process"),
            track,
            times.start..times.end.max(time),
            &json!({"pid": pid, "call": call}),
        )
    }
}
