//! Fills the page's template, within a budget of bytes.

use std::{collections::HashSet, io::Write};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use minijinja::{Environment, UndefinedBehavior, Value, context};
use observer_core::{
    finding::Finding,
    name::Escaped,
    record::{CallNumber, Reason, Severity, Stake},
    summary::Status,
    words::count,
};
use serde::Serialize;
use sha2::{Digest as _, Sha256};

use super::{
    digest::{Digest, Line},
    fit::{self, lines_of},
    timeline,
};
use crate::view::{export::excerpt::Excerpt, report::Report, words};

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// Past these, a finding is one line.
const IN_FULL: usize = 300;
/// In bytes: the page, and its part without the one-line findings.
const BUDGET: usize = 9_500_000;
const BUDGET_OF_REST: usize = 5_000_000;
/// The bytes that any one text may take: the first of these with which that part fits.
const TEXT_BYTES: [usize; 5] = [4000, 800, 400, 200, 100];
/// Of a one-line finding: the most that its markup takes, and its sentence.
const LINE_BYTES: usize = 150;
const SENTENCE_BYTES: usize = 300;
const MOST_PROCESSES: usize = 12;
const MOST_LISTED: usize = 200;

#[derive(Serialize)]
struct Brief {
    number: u32,
    severity: Severity,
    reason: Reason,
    stake: Option<Stake>,
    sentence: Value,
    call: Option<CallNumber>,
    decider: &'static str,
}

#[derive(Serialize)]
struct Card {
    #[serde(flatten)]
    brief: Brief,
    time: String,
    tool: Option<String>,
    text: Option<String>,
    decision: String,
    origin: Option<String>,
    screening: Option<String>,
    why: String,
    raised: Option<String>,
    processes: Vec<String>,
    related: Vec<(CallNumber, &'static str, String)>,
    lines: Value,
    more: u64,
}

fn brief(finding: &Finding, sentence: Value) -> Brief {
    let lead = &finding.lead;
    Brief {
        number: finding.number,
        severity: finding.severity,
        reason: finding.reason,
        stake: finding.lead.stake,
        sentence,
        call: lead.call.as_ref().map(|call| call.number),
        decider: lead
            .call
            .as_ref()
            .map_or("", |_| timeline::decider(lead.decision.outcome, lead.decision.by)),
    }
}

fn card(report: &Report, finding: &Finding, digest: &Digest) -> Card {
    let (lead, call) = (&finding.lead, finding.lead.call.as_deref());
    let row = |number| report.calls.get(&number);
    let related = finding.related.iter().map(|&(relation, number)| {
        (
            number,
            words::relation(relation),
            row(number).map(|row| words::call_text(&row.call, 100)).unwrap_or_default(),
        )
    });
    let (lead_line, mut lines) =
        (Line::of(lead), Vec::from_iter(digest.of_findings.of(finding.number)));
    // The gravest effect is listed, however late it came.
    if lines.iter().all(|line| line.number != lead.number) {
        lines.insert(0, &lead_line);
    }
    let mut processes: Vec<_> = words::chain(lead).into_iter().map(words::command_line).collect();
    if processes.len() > MOST_PROCESSES {
        processes.splice(MOST_PROCESSES / 2..processes.len() - MOST_PROCESSES / 2, ["…".into()]);
    }
    Card {
        brief: brief(finding, words::clip(finding.sentence(&report.id).as_bytes(), 1000).into()),
        time: words::utc_time(report.tally.wall_time(lead.time), "%F %T"),
        tool: call.map(|call| Escaped(&call.tool).to_string()),
        text: call.map(|call| lines_of(&words::approver_text(call), 2000)),
        decision: words::decision(&lead.decision),
        origin: call.and_then(words::origin),
        screening: call
            .and_then(|call| row(call.number)?.screening.as_deref())
            .map(words::screening),
        why: words::because(lead),
        raised: finding.raised_by.as_ref().map(words::raised_by),
        processes,
        related: related.collect(),
        more: finding.count.saturating_sub(lines.len() as u64),
        lines: Value::from_serialize(lines),
    }
}

fn source_hash(source: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(source)))
}

fn about(excerpt: &Excerpt) -> Value {
    let (report, summary, start) =
        (&excerpt.report, &excerpt.report.tally.summary, &excerpt.report.tally.start);
    let escaped = |text: &str| Escaped(text).to_string();
    let changes = report.policy.changes().into_iter();
    let changes = changes
        .map(|change| (escaped(&change.summary), lines_of(change.toml.trim().as_bytes(), 2000)));
    let modes = report
        .modes
        .iter()
        .filter(|(_, change)| excerpt.selection.has_conversation(&change.conversation));
    let modes: Vec<_> = modes
        .map(|(time, change)| {
            format!(
                "{} {}",
                words::utc_time(report.tally.wall_time(*time), "%T"),
                words::mode(change)
            )
        })
        .collect();
    context! {
        id => report.id,
        answer => words::answer(summary, report.is_running),
        tone => summary.findings.keys().last().map_or_else(|| report.status().to_string(), Severity::to_string),
        is_clean => report.status() == Status::Clean,
        is_running => report.is_running,
        has_findings => !summary.findings.is_empty(),
        command => summary.command,
        cwd => words::clip(&start.cwd, 200),
        agent => summary.agent.as_deref().map(escaped),
        host => escaped(&start.host),
        started => words::utc_time(summary.started, "%F %T UTC"),
        ended => words::utc_time(report.tally.wall_time(report.tally.span().end), "%F %T UTC"),
        counts => format!("{} and {}", count(summary.calls, "call"), count(summary.effects, "effect")),
        unasked => words::unasked(summary),
        failed_open => words::failed_open(summary),
        sensor => fit::one(&format!("Seen by the {} sensor on Linux {}: {}.", escaped(&start.sensor), escaped(&start.kernel), escaped(&start.sensor_limits)), 1000),
        version => env!("CARGO_PKG_VERSION"),
        caveats => words::caveats(report),
        filter => excerpt.selection.description,
        gaps => report.tally.gaps.iter().map(words::gap_line).collect::<Vec<_>>(),
        outlived => report.outlived.iter().map(|(pid, command)| (pid, words::clip(command, 100))).collect::<Vec<_>>(),
        changes => changes.collect::<Vec<_>>(),
        modes => &modes[..modes.len().min(MOST_LISTED)],
        more_modes => modes.len().saturating_sub(MOST_LISTED),
    }
}

pub fn write(out: &mut impl Write, excerpt: &Excerpt, digest: &Digest) -> Result<()> {
    let findings = excerpt.findings();
    let (first, rest) = findings.split_at(IN_FULL.min(findings.len()));
    let cards = first.iter().map(|finding| card(&excerpt.report, finding, digest));
    let (calls, more_calls) = timeline::rows(excerpt, digest);
    let shown_calls: HashSet<_> = calls.iter().map(|row| row.number).collect();
    let folds = digest.folds.iter().map(|(rule, fold)| (Escaped(rule).to_string(), fold));

    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.add_test("on_page", move |call: CallNumber| shown_calls.contains(&call));
    environment.add_template("page.html", TEMPLATE)?;
    let page = context! {
        policy => Value::from_safe_string(format!("default-src 'none'; style-src {}; script-src {}; base-uri 'none'; form-action 'none'", source_hash(STYLE), source_hash(SCRIPT))),
        style => Value::from_safe_string(STYLE.into()),
        script => Value::from_safe_string(SCRIPT.into()),
        session => about(excerpt),
        cards => cards.collect::<Vec<_>>(),
        calls,
        more_calls,
        processes => digest.processes.root(None),
        files => digest.files.root(Some("/")),
        hosts => digest.hosts.iter().collect::<Vec<_>>(),
        more_connections => digest.more_connections,
        folds => folds.collect::<Vec<_>>(),
    };
    let render = |environment: &Environment, briefs: Vec<Brief>| {
        environment.get_template("page.html")?.render(context! { briefs, ..page.clone() })
    };
    let mut html = String::new();
    for most in TEXT_BYTES {
        fit::all(&mut environment, most);
        html = render(&environment, Vec::new())?;
        if html.len() <= BUDGET_OF_REST {
            break;
        }
    }
    if let Some(share) = BUDGET.saturating_sub(html.len()).checked_div(rest.len()) {
        let most = share.saturating_sub(LINE_BYTES).min(SENTENCE_BYTES);
        let briefs = rest
            .iter()
            .map(|finding| brief(finding, fit::one(&finding.sentence(&excerpt.report.id), most)));
        html = render(&environment, briefs.collect())?;
    }
    Ok(out.write_all(html.as_bytes())?)
}
