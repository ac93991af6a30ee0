//! Findings across sessions.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use observer_core::record::Severity;

use super::{
    reader::{self, Verdicts},
    source::Source,
};
use crate::store::{FindingFilter, FindingRow, Listing, Query};

fn from_records(
    source: &mut Source,
    sessions: &[Listing],
    filter: &FindingFilter,
) -> Result<Vec<FindingRow>> {
    let mut rows = Vec::new();
    for session in sessions.iter().filter(|own| !own.summary.findings.is_empty()) {
        let report = reader::whole(source, session, &Verdicts::AsFound, |_, _| Ok(()))?;
        let all = report
            .tally
            .findings
            .values()
            .map(|own| FindingRow::of(own, &report.tally, &session.id));
        rows.extend(all.filter(|row| filter.passes(row)));
    }
    Ok(rows)
}

/// The gravest first, and of those the newest.
pub fn list(source: &mut Source, filter: &FindingFilter) -> Result<Vec<FindingRow>> {
    let (mut rows, rest) = source.query::<FindingRow>(Query::Findings(filter.clone()))?;
    rows.extend(from_records(source, &rest, filter)?);
    rows.sort_by_key(|row| Reverse((row.severity, row.time, row.number)));
    Ok(rows)
}

pub fn open_counts(source: &mut Source) -> Result<BTreeMap<Severity, u64>> {
    let (counts, rest) = source.query::<(Severity, u64)>(Query::OpenCounts)?;
    let mut counts = BTreeMap::from_iter(counts);
    for row in from_records(source, &rest, &FindingFilter::default())? {
        *counts.entry(row.severity).or_default() += 1;
    }
    Ok(counts)
}
