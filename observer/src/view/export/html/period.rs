//! The page of a period: what is open, by project and day, then downtime, then each session.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    io::Write,
};

use anyhow::Result;
use minijinja::{Value, context};
use observer_core::record::{CallNumber, Severity, State};

use super::{
    card::{Card, IN_FULL, card},
    digest::Digest,
    fit, frame,
};
use crate::view::export::{
    excerpt::Excerpt,
    review::{Entry, Review},
};

const TEMPLATE: &str = concat!(include_str!("parts.html"), include_str!("period.html"));
const TEXT_BYTES: usize = 800;

/// The findings that are shown in full: the open ones first, and of those the gravest.
#[derive(Default)]
pub struct Cards(BTreeMap<(bool, Severity, String), Card>);

impl Cards {
    pub fn add(&mut self, excerpt: &Excerpt, digest: &Digest) {
        for finding in excerpt.findings() {
            let key = (
                finding.state() == State::Open,
                finding.severity,
                excerpt.report.id_of('f', finding.number),
            );
            self.0.insert(key, card(&excerpt.report, finding, digest));
            if self.0.len() > IN_FULL {
                self.0.pop_first();
            }
        }
    }
}

/// The project with the gravest finding comes first, and in each the latest day.
fn by_project_and_day(findings: &[&Entry]) -> Value {
    let (mut projects, mut places) =
        (Vec::<(&str, BTreeMap<Reverse<&str>, Vec<&Entry>>)>::new(), HashMap::new());
    for entry in findings {
        let place = *places.entry(&entry.project).or_insert_with(|| {
            projects.push((&entry.project, BTreeMap::new()));
            projects.len() - 1
        });
        projects[place].1.entry(Reverse(&entry.day)).or_default().push(entry);
    }
    projects
        .into_iter()
        .map(|(name, days)| Value::from_serialize((name, Vec::from_iter(days))))
        .collect()
}

pub fn write(out: &mut impl Write, review: &Review, cards: Cards) -> Result<()> {
    let findings = review.findings();
    let (open, closed) =
        findings.split_at(findings.partition_point(|own| own.state == State::Open));
    let mut environment = frame::environment(TEMPLATE)?;
    environment.add_test("on_page", |_: CallNumber| false);
    fit::all(&mut environment, TEXT_BYTES);
    let page = context! {
        answer => review.answer(),
        tone => review.tone(),
        counts => review.counts(),
        since => review.since,
        filter => review.filter,
        open => by_project_and_day(open),
        closed => by_project_and_day(closed),
        cards => cards.0.into_iter().map(|((_, _, id), card)| (id, card)).collect::<BTreeMap<_, _>>(),
        downtimes => review.downtimes,
        sessions => review.sessions,
        version => env!("CARGO_PKG_VERSION"),
    };
    Ok(out.write_all(environment.get_template(frame::NAME)?.render(page)?.as_bytes())?)
}
