//! Finds the effect or finding that an id names, and reads no more of its session than that takes.

use anyhow::{Context, Result, anyhow, ensure};
use observer_core::{
    finding::Finding,
    hint::Hint,
    name::Escaped,
    verdict::{Judged, Output},
};

use super::{
    reader::{self, Verdicts, Wanted},
    report::Report,
    source::Source,
    suggestion::Suggestion,
};
use crate::store::Listing;

pub struct Subject {
    pub id: String,
    pub session: Listing,
    pub report: Report,
    /// The effect, or the finding's gravest.
    pub judged: Judged,
    pub suggestion: Suggestion,
    wanted: Wanted,
}

/// Gathers the subject's effects as they are read.
struct Search {
    wanted: Wanted,
    suggestion: Suggestion,
    first: Option<Judged>,
    count: u64,
}

/// Stops the reading, once the search has all its effects.
#[derive(Debug, strum::Display)]
enum Stop {
    Found,
}

impl Search {
    fn add(&mut self, judged: &Judged) {
        self.suggestion.add(judged);
        self.first.get_or_insert_with(|| judged.clone());
        self.count += 1;
    }

    fn take(&mut self, output: &Output) {
        if let Output::Effect(judged) = output
            && self.wanted.includes(judged)
        {
            self.add(judged);
        }
    }

    /// Returns false if the suggestion needs more than is stored with the finding itself.
    fn take_stored(&mut self, finding: &Finding) -> bool {
        // A sample has its program only if that is among those that led to the gravest effect.
        let is_whole =
            |sample: &Judged| sample.image.is_some() || sample.number == finding.lead.number;
        if finding.samples.len() as u64 == finding.count && finding.samples.iter().all(is_whole) {
            finding.samples.iter().for_each(|sample| self.add(sample));
            return true;
        }
        // No more effects can change that no entry is possible.
        let is_settled = Suggestion::obstacle_to(&finding.lead).is_some();
        if is_settled {
            self.add(&finding.lead);
        }
        is_settled
    }

    fn read(
        &mut self,
        source: &mut Source,
        session: &Listing,
        outline: &Report,
        count: u64,
    ) -> Result<()> {
        let read = reader::around(source, session, (outline, self.wanted), |report, output| {
            report.trim(0);
            self.take(output);
            ensure!(self.count < count, Stop::Found);
            Ok(())
        });
        read.map(drop).or_else(|error| error.downcast::<Stop>().map(drop))
    }
}

/// Splits an id into the start of its session's id, if it has one, and the rest.
fn parse(id: &str) -> Option<(Option<&str>, Wanted)> {
    let (session, local) = id.rsplit_once('.').map_or((None, id), |(own, rest)| (Some(own), rest));
    match local.split_at_checked(1)? {
        ("e", number) => Some((session, Wanted::Effect(number.parse().ok()?))),
        ("f", number) => Some((session, Wanted::Finding(number.parse().ok()?))),
        _ => None,
    }
}

impl Wanted {
    fn finding_in(self, report: &Report) -> Option<&Finding> {
        let Self::Finding(number) = self else { return None };
        report.tally.findings.get(&number)
    }
}

impl Subject {
    pub fn find(source: &mut Source, given: &str, verdicts: &Verdicts) -> Result<Self> {
        let (session, wanted) = parse(given).ok_or_else(|| {
            anyhow!("`{}` is not the id of an effect or a finding", Escaped(given))
                .hint("Those look like k3f9ab.e12 and k3f9ab.f1.")
        })?;
        let session = source.find(session)?;
        let id = format!("{}.{wanted}", session.id);
        let mut search = Search { wanted, suggestion: Suggestion::new(&id), first: None, count: 0 };
        let report = if let Some(outline) = reader::outline(source, &session, verdicts)? {
            match (wanted, wanted.finding_in(&outline)) {
                (Wanted::Effect(_), _) => search.read(source, &session, &outline, 1)?,
                (_, Some(finding)) if !search.take_stored(finding) => {
                    search.read(source, &session, &outline, finding.count)?
                }
                _ => {}
            }
            outline
        } else {
            reader::whole(source, &session, verdicts, |_, output| {
                search.take(output);
                Ok(())
            })?
        };
        let lead = wanted.finding_in(&report).map(|finding| finding.lead.clone());
        let judged = lead.or(search.first).with_context(|| format!("there is no {id}"))?;
        Ok(Self { id, session, report, judged, suggestion: search.suggestion, wanted })
    }

    /// Returns `None` if the id is an effect's.
    pub fn finding(&self) -> Option<&Finding> {
        self.wanted.finding_in(&self.report)
    }
}
