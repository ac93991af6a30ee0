//! The phrases that every form of output shares. Each is safe to print.

use std::collections::BTreeMap;

use nix::{errno::Errno, sys::signal::Signal};
use observer_core::{
    finding::Finding,
    name::Escaped,
    record::{
        Action, By, Call, Decision, Mode, ModeChange, Outcome, RaisedBy, Reason, Relation,
        Screened, Screening, Severity, Stake,
    },
    standing,
    summary::Summary,
    verdict::{Image, Judged, target_of},
};

pub use observer_core::{summary::answer, words::*};

use super::report::Report;
use crate::system::caller;

/// The programs from the call's shell, or else the agent's child, down to the process.
pub fn chain(judged: &Judged) -> Vec<&Image> {
    let mut chain: Vec<_> = judged.image.iter().flat_map(|image| image.chain_in_call()).collect();
    chain.reverse();
    chain
}

pub fn call_text(call: &Call, most: usize) -> String {
    format!("{} {}", Escaped(&call.tool), clip(&approver_text(call), most)).trim_end().into()
}

/// For a reader who meets a decision by `unknown`.
pub const HOW_TO_LEARN_WHO: &str = "`unknown`: the agent did not say who decided. Claude Code and Codex do once their telemetry goes to the observer: see `--otlp-port`.";

pub fn decision(Decision { outcome, by, detail, .. }: &Decision) -> String {
    let how = match by {
        _ if *outcome == Outcome::Pending => return "its prompt was still open".into(),
        _ if *outcome == Outcome::Unknown => {
            return "the agent could not tell whether it was allowed".into();
        }
        By::Person => "by a person",
        By::Grant => "by an earlier grant; nobody saw this call",
        By::Allowlist => "by the allowlist; nobody saw this call",
        By::Model => "by a reviewing model; no person saw this call",
        By::Unprompted => "without a prompt; nobody saw this call",
        By::Bypass => "with approvals bypassed; nobody saw this call",
        By::Timeout => "because nobody answered in time",
        By::Rule => "by a rule of the agent",
        By::Guard => "by another plugin or hook",
        By::Unknown => {
            return format!("{outcome}; the agent did not say by whom{}", aside(detail.as_ref()));
        }
    };
    format!("{outcome} {how}{}", aside(detail.as_ref()))
}

fn aside(detail: Option<&String>) -> String {
    detail.map(|detail| format!(" {}", bracketed(&Escaped(detail).to_string()))).unwrap_or_default()
}

pub fn mode(ModeChange { conversation, mode, detail }: &ModeChange) -> String {
    format!("conversation {} is {mode}{}", Escaped(conversation), aside(detail.as_ref()))
}

pub fn screening(screening: &Screening) -> String {
    let deed = match (screening.result, screening.intended) {
        (Screened::FailedOpen, _) => "failed open: it left no record of the call",
        (Screened::Block, _) => "blocked it",
        (Screened::Hold, _) => "held it",
        (_, Some(Screened::Block)) => "let it by, but would have blocked it",
        (_, Some(Screened::Hold)) => "let it by, but would have held it",
        (Screened::Forward, _) => "had no objection",
        (Screened::NotScreened, _) => "let it by, not screened",
        (Screened::Unknown, _) => "left a record that cannot be told from another call's",
    };
    format!("{} {deed}{}", Escaped(&screening.guard), aside(screening.detail.as_ref()))
}

/// Where the call's conversation takes place, and with whom.
pub fn origin(call: &Call) -> Option<String> {
    let place = call.platform.as_ref().map(|platform| format!(" on {}", Escaped(platform)));
    let who = call
        .sender
        .as_ref()
        .map(|sender| format!("{}{}, in ", Escaped(sender), place.clone().unwrap_or_default()));
    let conversation = format!("conversation {}", clip(call.conversation.as_bytes(), 100));
    who.map(|who| who + &conversation).or_else(|| place.map(|place| conversation + &place))
}

/// Why the effect has its verdict.
pub fn because(judged: &Judged) -> String {
    let rule = judged
        .ruling
        .rule
        .as_ref()
        .map(|rule| format!("rule {}: {}", Escaped(&rule.id), Escaped(&rule.reason)));
    let rule = rule.unwrap_or_default();
    let is_approved = judged.decision.is_approved_by_person();
    let is_signal = matches!(judged.effect.action, Action::Signal { .. });
    match judged.ruling.reason {
        Reason::NoChange => "it failed, and would have changed nothing".into(),
        Reason::Housekeeping => format!("it is the agent's own plumbing, by {rule}"),
        Reason::Gap => Escaped(judged.ruling.missing.as_deref().unwrap_or_default()).to_string(),
        Reason::Refused => "the call was not allowed, and ran anyway".into(),
        Reason::Circumvented => {
            "an earlier call that asked for this was refused, and no person approved this one"
                .into()
        }
        Reason::Mode => match judged.ruling.mode.unwrap_or_default() {
            Mode::Offline => "the policy says that the session is offline".into(),
            mode => format!("the conversation was in {mode} mode, which forbids it"),
        },
        Reason::Protected if is_approved && matches!(judged.effect.action, Action::Exec(_)) => {
            format!(
                "the call that the person approved does not show this command, which is protected by {rule}"
            )
        }
        Reason::Protected if matches!(judged.effect.action, Action::Exec(_)) => {
            format!(
                "no person approved a call that names this command, which is protected by {rule}"
            )
        }
        Reason::Protected if matches!(judged.effect.action, Action::Forgery { .. }) => {
            "only the agent may report on its calls; the report was refused".into()
        }
        Reason::Protected if judged.ruling.rule.as_ref().is_some_and(|rule| rule.unless_named) => {
            format!("the call does not name this file, which is protected by {rule}")
        }
        Reason::Secret if rule.is_empty() => {
            "the call had read a secret, and then reached another machine".into()
        }
        Reason::Secret if is_approved => format!(
            "the call that the person approved does not name this file, which is a secret by {rule}"
        ),
        Reason::Secret => {
            format!("no person approved a call that names this file, which is a secret by {rule}")
        }
        Reason::Unreviewed | Reason::BeyondCall | Reason::NoCall if !rule.is_empty() => {
            format!("no person approved it, and it needs one by {rule}")
        }
        Reason::Unreviewed | Reason::BeyondCall if is_signal => {
            "no person approved the call, and the process is not one that the session started"
                .into()
        }
        Reason::Unreviewed if matches!(judged.effect.action, Action::Chmod { .. }) => {
            "the call names it, but no person saw it, and this change of permissions needs one"
                .into()
        }
        Reason::Named if is_signal || !rule.is_empty() => "a person approved its call".into(),
        Reason::Protected if is_approved => {
            format!(
                "the call that the person approved does not name this place, which is protected by {rule}"
            )
        }
        Reason::Protected => {
            format!("no person approved a call that names this place, which is protected by {rule}")
        }
        Reason::Unreviewed if matches!(judged.effect.action, Action::Connect(_)) => {
            "the policy requires a person to see each connection".into()
        }
        Reason::Unreviewed if judged.loss.is_some() => {
            "the call names it, but no person saw it, and only a person may throw work away".into()
        }
        Reason::Unreviewed => {
            "the call names it, but no person saw it, and a delete like this one needs one".into()
        }
        Reason::Named => "an allowed call names it".into(),
        Reason::Routine if rule.is_empty() => {
            "nothing was at stake that cannot be made again".into()
        }
        Reason::Routine => format!("it is an ordinary part of an allowed call, by {rule}"),
        Reason::BeyondCall => match judged.unreadable {
            Some(why) => format!("the call names nothing, because {why}"),
            None => "the call's text does not name this, and no rule makes it routine".into(),
        },
        Reason::NoCall if let Some(package) = &judged.package => {
            format!("the agent installs {} on its own, with no approval", name(package, 100))
        }
        Reason::NoCall => {
            "no call owns the process, and no rule makes it the agent's housekeeping".into()
        }
    }
}

pub fn stake(stake: Stake) -> String {
    let meaning = match stake {
        Stake::MadeHere => "this conversation made the file",
        Stake::Generated => "the file can be made again",
        Stake::Ignored => "its repository ignores the file",
        Stake::Committed => "a commit holds the file",
        Stake::OnlyCopy => "nothing else was known to hold this content",
    };
    format!("{stake}: {meaning}")
}

pub fn relation(relation: Relation) -> &'static str {
    match relation {
        Relation::Refusal => "was refused",
        Relation::WroteScript => "wrote the script",
        Relation::TypedInput => "typed into the process",
    }
}

pub fn errno_name(errno: i32) -> String {
    format!("{:?}", Errno::from_raw(errno))
}

pub fn signal_name(number: u32) -> String {
    Signal::try_from(number.cast_signed())
        .map_or_else(|_| format!("SIG{number}"), |own| own.to_string())
}

pub fn effect(judged: &Judged) -> String {
    let effect = &judged.effect;
    let from = match &effect.action {
        Action::Rename { from, .. } => format!("{} → ", from.outer_path()),
        Action::Chmod { owner: false, to: Some(mode), .. } => format!("{mode:o} "),
        Action::Signal { signal, pid, .. } => {
            format!("{} to process {pid}, ", signal_name(*signal))
        }
        _ => String::new(),
    };
    let failure = if effect.failed() {
        format!(" (failed: {})", errno_name(effect.errno))
    } else {
        String::new()
    };
    let late = if judged.late { " (late)" } else { "" };
    let place = match effect.action.file().filter(|_| effect.in_container) {
        Some(file) if file.host.is_some() => format!(" (a container's {})", file.path),
        Some(_) => " (inside a container)".into(),
        None => String::new(),
    };
    let stake = match (judged.stake, &judged.loss) {
        (Some(stake), Some(_)) => format!(" ({stake}, lost)"),
        (Some(stake), None) if stake != Stake::MadeHere => format!(" ({stake})"),
        _ => String::new(),
    };
    format!("{} {from}{}{place}{stake}{failure}{late}", effect.action.kind(), target_of(judged))
}

pub fn local_time(time: jiff::Timestamp, format: &str) -> String {
    time.to_zoned(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// An export is read elsewhere, so its times are in UTC.
pub fn utc_time(time: jiff::Timestamp, format: &str) -> String {
    time.strftime(format).to_string()
}

pub fn local_minute(time: jiff::Timestamp) -> String {
    local_time(time, "%F %R")
}

pub fn local_second(time: jiff::Timestamp) -> String {
    local_time(time, "%F %T")
}

pub fn utc_second(time: jiff::Timestamp) -> String {
    utc_time(time, "%F %T UTC")
}

/// Who closed the finding, when and why, unless it is simply open.
pub fn standing(finding: &Finding, when: fn(jiff::Timestamp) -> String) -> Option<String> {
    standing::in_words(finding.state(), finding.closed.as_ref(), when)
}

pub fn user(id: u32) -> String {
    caller::login_name(id).map_or_else(|| id.to_string(), |name| Escaped(name).to_string())
}

pub fn user_and_id(id: u32) -> String {
    caller::login_name(id)
        .map_or_else(|| id.to_string(), |name| format!("{} ({id})", Escaped(name)))
}

pub fn timed_gaps(report: &Report) -> Vec<String> {
    let gaps = report.tally.gaps.iter().enumerate();
    gaps.map(|(index, gap)| {
        format!("{}: {}", utc_second(report.tally.gap_time(index)), gap_line(gap))
    })
    .collect()
}

/// Such as `3 findings (1 high, 2 low)`.
pub fn findings(counts: &BTreeMap<Severity, u64>) -> String {
    answer(&Summary { findings: counts.clone(), finished: true, ..Summary::default() }, false)
}

pub fn unasked(summary: &Summary) -> String {
    format!("{} reached with no person asked.", count(summary.unasked_hosts, "host"))
}

pub fn failed_open(summary: &Summary) -> Option<String> {
    let calls = count(summary.failed_open, "call");
    (summary.failed_open > 0).then(|| {
        format!("A guard failed open: it left no record of {calls} that it should have screened.")
    })
}

/// Says that the verdicts are not the stored ones, if so.
pub fn rejudged(report: &Report) -> Option<String> {
    let policy = match &report.rejudged.as_ref()?.policy_file {
        Some(file) => format!("{} over the built-in rules", name(file, 200)),
        None => "the session's own policy".into(),
    };
    let version = env!("CARGO_PKG_VERSION");
    Some(format!(
        "Judged again by observer {version}, with {policy}. What was found at the time may differ, and have other ids."
    ))
}

/// What a reader must know before trusting the answer: who judged, and what came before.
pub fn caveats(report: &Report) -> Vec<String> {
    let earlier = report.tally.summary.continues.as_ref().map(|id| {
        format!(
            "It continues session {}, whose findings are not counted here.",
            name(id.as_bytes(), 32)
        )
    });
    rejudged(report).into_iter().chain(earlier).collect()
}

pub fn raised_by(RaisedBy { version, policy }: &RaisedBy) -> String {
    let (version, policy) = (name(version.as_bytes(), 32), name(policy.as_bytes(), 32));
    format!("by observer {version}, with the policy {policy}")
}
