//! OCSF events: an activity for each effect, and a detection finding for each finding and gap.

use bstr::ByteSlice;
use jiff::Timestamp;
use observer_core::{
    finding::Finding,
    name::Name,
    path,
    record::{Action, Address, Created, File, Gap, Outcome, Severity, State},
    shell,
    verdict::{Image, Judged, target_of},
};
use serde_json::{Value, json};

use super::{report::Report, words};
use crate::store::Downtime;

const VERSION: &str = "1.8.0";
const MOST_RELATED: usize = 1000;

/// A class's id and name, and those of its activity.
#[derive(Clone, Copy)]
struct Class(u32, &'static str, u32, &'static str);

const LAUNCH: Class = Class(1007, "Process Activity", 1, "Launch");
const DETECTION: Class = Class(2004, "Detection Finding", 1, "Create");
const UPDATE: Class = Class(2004, "Detection Finding", 2, "Update");

/// A session's events.
#[derive(Clone, Copy)]
pub struct Events<'a> {
    pub report: &'a Report,
    /// The filters in force, as flags.
    pub filter: Option<&'a str>,
}

/// OCSF has no nulls: what is not known is left out.
fn merge(mut event: Value, more: Value) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|_, field| {
                prune(field);
                !field.is_null()
            }),
            Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    if let (Value::Object(fields), Value::Object(more)) = (&mut event, more) {
        fields.extend(more);
    }
    prune(&mut event);
    event
}

fn base(
    id: &str,
    Class(class, class_name, activity, activity_name): Class,
    time: Timestamp,
    severity: Option<Severity>,
    host: &str,
) -> Value {
    json!({
        "class_uid": class, "class_name": class_name, "category_uid": class / 1000,
        "activity_id": activity, "activity_name": activity_name, "type_uid": 100 * class + activity,
        "time": time.as_millisecond(),
        "severity_id": severity.map_or(1, |severity| 2 + severity as u8),
        "metadata": {
            "version": VERSION, "profiles": ["host", "security_control"], "uid": id,
            "product": {"name": "observer", "version": env!("CARGO_PKG_VERSION")},
        },
        "device": {"type_id": 0, "name": host},
    })
}

fn event(
    Events { report, filter }: Events,
    id: &str,
    class: Class,
    time: Timestamp,
    severity: Option<Severity>,
) -> Value {
    let labels: Vec<_> =
        filter.map(String::from).into_iter().chain(words::caveats(report)).collect();
    let mut event = base(id, class, time, severity, &report.tally.start.host);
    let more =
        json!({"correlation_uid": report.id, "labels": (!labels.is_empty()).then_some(labels)});
    event["metadata"] = merge(event["metadata"].take(), more);
    event
}

fn file(path: &Name, type_id: u8) -> Value {
    json!({
        "name": path::file_name(path).to_str_lossy(), "path": path.to_str_lossy(), "type_id": type_id,
        "xattributes": path.base64().map(|exact| json!({"path_base64": exact})),
    })
}

fn process(image: Option<&Image>, pid: u32) -> Value {
    let Some((image, exec)) = image.and_then(|image| Some((image, image.exec()?))) else {
        return json!({"pid": pid});
    };
    json!({
        "pid": pid, "name": image.program.name.to_str_lossy(), "file": file(&image.program.path, 0),
        "cmd_line": words::clip(&shell::quote(&exec.argv[..exec.argv.len().min(256)]), 4096),
        "working_directory": exec.cwd.to_str_lossy(),
    })
}

fn actor(report: &Report, image: Option<&Image>, pid: u32) -> Value {
    json!({
        "process": process(image, pid), "app_name": report.tally.summary.agent,
        "user": {"uid": report.tally.start.user.to_string()}, "session": {"uid": report.id},
    })
}

/// The agent's decision. The observer itself only watches.
fn control(report: &Report, judged: &Judged) -> Value {
    let (call, decision, ruling) = (judged.call.as_ref(), &judged.decision, &judged.ruling);
    let disposition = match decision.outcome {
        _ if judged.finding.is_some() => 26,
        Outcome::Allowed if ruling.reason.is_by_call() => 8,
        _ => 17,
    };
    json!({
        "action_id": 3, "disposition_id": disposition,
        "authorizations": call.map(|_| [json!({"decision": decision.outcome, "policy": {"name": decision.by}})]),
        "unmapped": {
            "verdict": ruling.verdict(), "reason": ruling.reason, "rule": ruling.rule.as_ref().map(|rule| &rule.id),
            "finding": judged.finding.map(|number| report.id_of('f', number)), "late": judged.late,
            "stake": judged.stake, "lost": judged.loss.is_some().then_some(true),
            "call": call.map(|call| report.id_of('c', call.number)), "tool": call.map(|call| &call.tool),
            "conversation": call.map(|call| &call.conversation), "handoff": judged.handoff,
            "in_container": judged.effect.in_container.then_some(true),
        },
    })
}

pub fn activity(events: Events, judged: &Judged) -> Value {
    let (report, effect, image) = (events.report, &judged.effect, judged.image.as_deref());
    let on_file = |activity, name, target: &File, type_id| {
        (
            Class(1001, "File System Activity", activity, name),
            json!({"file": file(target.outer_path(), type_id)}),
        )
    };
    let on_network = |endpoint| {
        let (activity, name) = match effect.errno {
            nix::libc::ECONNREFUSED => (5, "Refuse"),
            _ if effect.failed() => (4, "Fail"),
            _ => (1, "Open"),
        };
        (Class(4001, "Network Activity", activity, name), json!({"dst_endpoint": endpoint}))
    };
    let (class, details) = match &effect.action {
        Action::Exec(exec) if effect.errno != 0 => (
            LAUNCH,
            json!({"process": {"pid": effect.actor.pid, "file": file(&exec.file.path, 0)}}),
        ),
        Action::Exec(_) => {
            let parent = image.and_then(|image| image.chain().nth(1));
            let pid = parent
                .map(Image::pid)
                .or(effect.actor.mark.map(|mark| mark.agent))
                .unwrap_or(effect.actor.pid);
            (
                LAUNCH,
                json!({"process": process(image, effect.actor.pid), "actor": actor(report, parent, pid)}),
            )
        }
        Action::Write { file, created: true, .. } => on_file(1, "Create", file, 1),
        // An open proves no write.
        Action::Write { file, .. } => on_file(14, "Open", file, 0),
        Action::Create { file, what, .. } => {
            let type_id = match what {
                Created::Link | Created::Node => 0,
                Created::Folder => 2,
                Created::Socket => 5,
                Created::Symlink => 7,
            };
            on_file(1, "Create", file, type_id)
        }
        Action::Unlink { file, folder } => on_file(4, "Delete", file, if *folder { 2 } else { 0 }),
        Action::Rename { file: new, from, .. } => {
            let (class, old) = on_file(5, "Rename", from, 0);
            (class, merge(old, json!({"file_result": file(new.outer_path(), 0)})))
        }
        Action::Chmod { file, .. } => on_file(7, "Set Security", file, 0),
        Action::Read { file } => on_file(2, "Read", file, 1),
        Action::Signal { file: program, pid, .. } => (
            Class(1007, "Process Activity", 2, "Terminate"),
            json!({"process": {"pid": pid, "file": file(program.outer_path(), 0)}}),
        ),
        Action::Listen(address) => (
            Class(4001, "Network Activity", 7, "Listen"),
            json!({"dst_endpoint": {"ip": address.ip(), "port": address.port()}}),
        ),
        Action::Connect(Address::Inet(address)) => {
            on_network(json!({"ip": address.ip(), "port": address.port(), "name": judged.host}))
        }
        Action::Connect(_) | Action::Forgery { .. } => {
            on_network(json!({"name": target_of(judged).to_str_lossy()}))
        }
    };
    let common = json!({
        "message": words::effect(judged), "actor": actor(report, image, effect.actor.pid),
        "status_id": if effect.failed() { 2 } else { 1 }, "status_code": effect.failed().then(|| words::errno_name(effect.errno)),
    });
    let event = event(
        events,
        &report.id_of('e', judged.number),
        class,
        report.tally.wall_time(judged.time),
        judged.ruling.severity,
    );
    [common, control(report, judged), details].into_iter().fold(event, merge)
}

/// `is_update`: an earlier event told of this finding.
pub fn detection(events: Events, finding: &Finding, is_update: bool) -> Value {
    let (report, lead) = (events.report, &finding.lead);
    let id = report.id_of('f', finding.number);
    let related = report
        .effects_of(finding)
        .iter()
        .take(MOST_RELATED)
        .map(|number| json!({"uid": report.id_of('e', *number)}));
    let status = match finding.state() {
        State::Open => 1,
        State::Accepted => 3,
        State::Resolved | State::Restored => 4,
    };
    // An event's own id must differ from that of the one that it updates.
    let (class, own_id) = if is_update {
        (UPDATE, format!("{id}.{}", finding.count))
    } else {
        (DETECTION, id.clone())
    };
    let details = json!({
        "message": finding.sentence(&report.id), "is_alert": true, "status_id": status,
        "comment": words::standing(finding, words::utc_second),
        "actor": actor(report, lead.image.as_deref(), lead.effect.actor.pid),
        "finding_info": {
            "uid": id, "title": finding.sentence(&report.id), "desc": words::because(lead), "types": [finding.reason],
            "related_events": related.collect::<Vec<_>>(), "related_events_count": finding.count,
            "analytic": finding.raised_by.as_ref().map(|by| json!({"type_id": 1, "name": "observer", "version": by.version, "uid": by.policy})),
        },
        "evidences": lead.call.as_ref().map(|call| [json!({"name": "call", "data": words::call_text(call, 4096)})]),
    });
    [control(report, lead), details].into_iter().fold(
        event(events, &own_id, class, report.tally.wall_time(lead.time), Some(finding.severity)),
        merge,
    )
}

/// A gap is an alert too, so that a reader of alerts alone does not take the session for clean.
pub fn gap(events: Events, index: usize, gap: &Gap) -> Value {
    let id = events.report.id_of('g', index as u64 + 1);
    let details = json!({
        "message": words::gap_line(gap), "is_alert": true, "status_id": 1,
        "finding_info": {"uid": id, "title": "Part of the session was not seen", "desc": words::gap_line(gap), "types": ["gap", gap.cause]},
    });
    merge(
        event(events, &id, DETECTION, events.report.tally.gap_time(index), Some(Severity::Medium)),
        details,
    )
}

pub fn downtime(downtime: Downtime, host: &str) -> Value {
    let (id, text) = (
        format!("downtime.{host}.{}", downtime.from.as_millisecond()),
        downtime.in_words(words::utc_second),
    );
    let details = json!({
        "message": text, "is_alert": true, "status_id": 1,
        "start_time": downtime.from.as_millisecond(), "end_time": downtime.until.map(Timestamp::as_millisecond),
        "finding_info": {"uid": id, "title": "No daemon was watching", "desc": text, "types": ["downtime"]},
    });
    merge(base(&id, DETECTION, downtime.from, Some(Severity::Medium), host), details)
}
