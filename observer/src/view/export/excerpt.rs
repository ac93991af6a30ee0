//! A whole session's report, and the part of it that the filters leave.

use observer_core::finding::Finding;

use super::selection::Selection;
use crate::view::report::{CallRow, Report};

pub struct Excerpt<'a> {
    pub report: Report,
    pub selection: Selection<'a>,
}

impl Excerpt<'_> {
    pub fn calls(&self) -> impl Iterator<Item = &CallRow> {
        self.report.calls.values().filter(|row| self.selection.has_call(&self.report, row))
    }

    /// Returns the findings, the gravest first.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut findings = self.report.tally.ranked_findings();
        findings.retain(|finding| self.selection.has_finding(finding.number));
        findings
    }
}
