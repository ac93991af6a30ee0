//! Begins a session anew when the store has lost its past, with all that was not yet stored.

use std::sync::Arc;

use hashbrown::HashSet;
use observer_core::{
    record::{Body, CallNumber, Cause, Found, Gap, RaisedBy, Record, Start},
    stored::Decoder,
    verdict::Output,
    words::count,
};

use super::volume::{Remains, Volume};

/// The call that a record begins, or says more of.
fn call_of(body: &Body) -> Option<CallNumber> {
    match body {
        Body::Call(call) => Some(call.number),
        Body::End { call, .. } | Body::Thread { call, .. } => Some(*call),
        Body::Unsupported(doubt) => doubt.call,
        _ => None,
    }
}

fn announced<'a>(bodies: impl Iterator<Item = &'a Body>) -> HashSet<CallNumber> {
    bodies.filter(|body| matches!(body, Body::Call(_))).filter_map(call_of).collect()
}

/// `standing` are the records that give the policy, and the processes and calls that are under way.
/// Effects, calls and findings keep their numbers.
pub fn begin_again(
    lost: Volume,
    id: String,
    cause: &str,
    standing: Vec<Body>,
    raised_by: &RaisedBy,
) -> Volume {
    let lost = lost.into_remains();
    let (mut volume, mut decoder) = (Volume::new(id), Decoder::default());
    let opening = opening(&lost, &volume.id, cause, standing);
    // The unsaved verdicts refer to what the store had, so they are read back and written anew.
    for record in opening.iter().chain(&lost.records) {
        match &record.1 {
            Body::Found(Found::Finding(_) | Found::Growth(_)) => continue,
            Body::Found(found @ Found::Unreadable { .. }) => volume.write(found.clone()),
            Body::Found(_) => {}
            Body::Finish { .. } => {
                volume.push(record);
                break;
            }
            _ => _ = volume.push(record),
        }
        for mut output in decoder.feed(record) {
            if let Output::Effect(judged) = &mut output
                && let Some(finding) = judged.finding.and_then(|own| lost.tally.findings.get(&own))
                && let Some(whole) = finding
                    .samples
                    .iter()
                    .chain([&finding.lead])
                    .find(|own| own.number == judged.number)
            {
                (**judged).clone_from(whole);
            }
            volume.take(&output, !matches!(record.1, Body::Found(_)), || raised_by.clone());
        }
    }
    volume
}

fn opening(lost: &Remains, id: &str, cause: &str, mut standing: Vec<Body>) -> Vec<Record> {
    let unsaved = || lost.records.iter().map(|record| &record.1);
    let effects = unsaved().filter(|body| matches!(body, Body::Effect(_))).count() as u64;
    let earlier = &lost.tally.start;
    let start = Start {
        effects_before: lost.effect_count.saturating_sub(effects),
        continues: if id == lost.id { earlier.continues.clone() } else { Some(lost.id.clone()) },
        ..Start::clone(earlier)
    };
    let findings = match lost.stored_findings {
        0 => String::new(),
        findings => format!(", with {}", count(findings, "finding")),
    };
    let detail = format!("{cause}; what it had recorded until then is missing{findings}");
    standing.push(Body::Gap(Gap::new(Cause::StoreFailed, detail)));

    let comes_later = announced(unsaved());
    standing.retain(|body| call_of(body).is_none_or(|call| !comes_later.contains(&call)));
    // What has ended since the last commit no longer stands, and the unsaved records need it.
    if let Some(agent) = &lost.agent
        && unsaved().any(|body| matches!(body, Body::Exit { pid } if *pid == agent.pid))
    {
        standing.push(Body::Agent(agent.clone()));
    }
    let known = announced(standing.iter().chain(unsaved()));
    let mentioned: HashSet<_> = unsaved().filter_map(call_of).collect();
    for (&call, record) in lost.calls.iter().filter(|(call, _)| !known.contains(*call)) {
        standing.push(Body::Call(record.clone()));
        standing.extend((!mentioned.contains(&call)).then_some(Body::End { call, ran: false }));
    }

    let span = lost.tally.span();
    let time = lost.records.first().map_or(span.end, |first| first.0);
    let standing = standing.into_iter().map(|body| Record(time, body));
    [Record(span.start, Body::Start(Arc::new(start)))].into_iter().chain(standing).collect()
}
