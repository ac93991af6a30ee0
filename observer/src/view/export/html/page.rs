//! Fills the page's template, within a budget of bytes.

use std::{collections::HashSet, io::Write};

use anyhow::Result;
use minijinja::{Environment, Value, context};
use observer_core::{
    name::Escaped,
    record::{CallNumber, Severity},
    summary::Status,
    words::count,
};

use super::{
    card::{Brief, IN_FULL, brief, card},
    digest::Digest,
    fit::{self, lines_of},
    frame, timeline,
};
use crate::{
    store::Listing,
    view::{export::excerpt::Excerpt, words},
};

const TEMPLATE: &str = concat!(include_str!("parts.html"), include_str!("page.html"));
/// In bytes: the page, and its part without the one-line findings.
const BUDGET: usize = 9_500_000;
const BUDGET_OF_REST: usize = 5_000_000;
/// The bytes that any one text may take: the first of these with which that part fits.
const TEXT_BYTES: [usize; 5] = [4000, 800, 400, 200, 100];
/// Of a one-line finding: the most that its markup takes, and its sentence.
const LINE_BYTES: usize = 150;
const SENTENCE_BYTES: usize = 300;
const MOST_LISTED: usize = 200;

fn about(listing: &Listing, excerpt: &Excerpt) -> Value {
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
        gaps => words::timed_gaps(report),
        user => words::user_and_id(start.user),
        head => blake3::Hash::from(listing.head).to_string(),
        outlived => report.outlived.iter().map(|(pid, command)| (pid, words::clip(command, 100))).collect::<Vec<_>>(),
        changes => changes.collect::<Vec<_>>(),
        modes => &modes[..modes.len().min(MOST_LISTED)],
        more_modes => modes.len().saturating_sub(MOST_LISTED),
    }
}

pub fn write(
    out: &mut impl Write,
    listing: &Listing,
    excerpt: &Excerpt,
    digest: &Digest,
) -> Result<()> {
    let findings = excerpt.findings();
    let (first, rest) = findings.split_at(IN_FULL.min(findings.len()));
    let cards = first.iter().map(|finding| card(&excerpt.report, finding, digest));
    let (calls, more_calls) = timeline::rows(excerpt, digest);
    let shown_calls: HashSet<_> = calls.iter().map(|row| row.number).collect();
    let folds = digest.folds.iter().map(|(rule, fold)| (Escaped(rule).to_string(), fold));

    let mut environment = frame::environment(TEMPLATE)?;
    environment.add_test("on_page", move |call: CallNumber| shown_calls.contains(&call));
    let page = context! {
        session => about(listing, excerpt),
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
        environment.get_template(frame::NAME)?.render(context! { briefs, ..page.clone() })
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
