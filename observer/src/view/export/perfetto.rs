//! Chrome trace JSON: calls and processes as slices, effects as instants, and an arrow from each
//! call to its findings.

use std::{
    collections::{BTreeSet, HashMap},
    io::{self, Write},
    ops::Range,
};

use anyhow::Result;
use jiff::Timestamp;
use observer_core::{
    record::{Action, CallNumber, Time},
    verdict::{Judged, Output, target_of},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{excerpt::Excerpt, job::Job};
use crate::{
    store::Downtime,
    view::{json, report::Report, words},
};

/// The trace's `pid`s. Its `tid`s are lanes, since the slices of one must not overlap.
#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
enum Group {
    Findings = 1,
    Calls,
    Processes,
}

impl Group {
    /// In the session that has this place in the file.
    fn pid(self, place: u64) -> u64 {
        4 * place + self as u64
    }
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
    /// The session's place in the file, and the `ts` of its start.
    place: u64,
    start: u64,
    /// How many the whole file has.
    all_lanes: &'a mut u32,
    lanes: HashMap<Group, Lanes>,
    running: HashMap<u32, Process>,
}

#[derive(Serialize)]
struct Event<'a> {
    ph: &'static str,
    name: &'a str,
    cat: &'a str,
    pid: u64,
    tid: u32,
    ts: u64,
    #[serde(flatten)]
    more: Value,
}

/// One file, for one session or many.
pub(super) struct File<'a, W> {
    out: &'a mut W,
    /// The time of `ts` 0.
    origin: Timestamp,
    is_period: bool,
    sessions: u64,
    lanes: u32,
}

impl<'a, W: Write> File<'a, W> {
    pub fn of_session(out: &'a mut W, excerpt: &Excerpt) -> io::Result<Self> {
        let (report, summary) = (&excerpt.report, &excerpt.report.tally.summary);
        let about = json!({
            "session": report.id, "result": words::answer(summary, report.is_running),
            "started": summary.started, "filter": excerpt.selection.description,
            "rejudged": words::rejudged(report), "continues": summary.continues,
        });
        Self { out, origin: summary.started, is_period: false, sessions: 0, lanes: 0 }.open(&about)
    }

    pub fn of_period(out: &'a mut W, since: Timestamp, origin: Timestamp) -> io::Result<Self> {
        Self { out, origin, is_period: true, sessions: 0, lanes: 0 }
            .open(&json!({"since": since, "started": origin}))
    }

    fn open(self, about: &Value) -> io::Result<Self> {
        write!(self.out, r#"{{"displayTimeUnit":"ms","otherData":"#)?;
        json::write(self.out, about)?;
        write!(self.out, r#","traceEvents":["#)?;
        Ok(self)
    }

    fn micros(&self, time: Timestamp) -> u64 {
        time.duration_since(self.origin).as_micros().try_into().unwrap_or(0)
    }

    fn name_group(&mut self, pid: u64, name: &str, is_first: bool) -> io::Result<()> {
        self.out.write_all(if is_first { b"" } else { b",\n" })?;
        json::write(
            self.out,
            &json!({"ph": "M", "name": "process_name", "cat": "__metadata", "pid": pid, "tid": 0, "ts": 0, "args": {"name": name}}),
        )
    }

    pub fn add(&mut self, job: &mut Job, excerpt: &Excerpt) -> Result<()> {
        let (report, place) = (&excerpt.report, self.sessions);
        for group in [Group::Findings, Group::Calls, Group::Processes] {
            let name =
                if self.is_period { format!("{} {group}", report.id) } else { group.to_string() };
            self.name_group(group.pid(place), &name, place == 0 && group == Group::Findings)?;
        }
        self.sessions += 1;
        let start = self.micros(report.tally.summary.started);
        let mut trace = Trace {
            out: self.out,
            report,
            place,
            start,
            all_lanes: &mut self.lanes,
            lanes: HashMap::new(),
            running: HashMap::new(),
        };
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
        Ok(())
    }

    pub fn close(mut self, downtimes: &[Downtime]) -> io::Result<()> {
        let pid = Group::Findings.pid(self.sessions);
        if !downtimes.is_empty() {
            self.name_group(pid, "Downtime", self.sessions == 0)?;
        }
        for downtime in downtimes {
            let (ts, end) = (
                self.micros(downtime.from),
                self.micros(downtime.until.unwrap_or_else(Timestamp::now)),
            );
            let (name, more) = (
                &downtime.in_words(words::utc_second),
                json!({"dur": end.saturating_sub(ts).max(1)}),
            );
            self.out.write_all(b",\n")?;
            json::write(
                self.out,
                &Event { ph: "X", name, cat: "downtime", pid, tid: 1, ts, more },
            )?;
        }
        self.out.write_all(b"]}\n")
    }
}

impl<W: Write> Trace<'_, W> {
    fn micros(&self, time: Time) -> u64 {
        self.start + time.saturating_sub(self.report.tally.span().start) / 1000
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
        let event =
            Event { ph, name, cat, pid: group.pid(self.place), tid, ts: self.micros(time), more };
        json::write(self.out, &event)
    }

    fn take_lane(&mut self, group: Group, from: Time) -> io::Result<Track> {
        let lanes = self.lanes.entry(group).or_default();
        if let Some((_, lane)) = lanes.free.extract_if(..(from, 0), |_| true).next() {
            return Ok((group, lane));
        }
        lanes.count += 1;
        *self.all_lanes += 1;
        // A viewer takes a thread's id to be unique across processes.
        let track = (group, 4 * *self.all_lanes);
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
                "stake": finding.lead.stake, "state": finding.state(), "triage": words::standing(finding, words::utc_second),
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
                    json!({"id": self.place << 32 | u64::from(finding.number)}),
                )?;
                self.event(
                    "f",
                    ("unexplained", "flow"),
                    track,
                    lead.time,
                    json!({"id": self.place << 32 | u64::from(finding.number), "bp": "e"}),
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
