//! Which lines there are, in order.

use std::collections::BTreeMap;

use super::{
    board::Board,
    key::{Item, Key},
    session::{Group, Owner, Session, owner},
};
use crate::view::{report::Report, tail::follower::Follower};

pub struct Row<'a> {
    pub session: &'a Session,
    pub report: &'a Report,
    pub item: Item,
    /// The index of its group's row.
    pub head: Option<usize>,
    pub is_unfolded: bool,
}

impl Row<'_> {
    pub fn key(&self) -> Key {
        Key { session: self.session.id.clone(), item: self.item }
    }

    pub fn finding_id(&self) -> Option<String> {
        if let Item::Finding(number) = self.item {
            Some(self.report.id_of('f', number))
        } else {
            None
        }
    }

    pub fn group(&self, owner: Owner) -> Option<&Group> {
        self.session.groups.get(&owner)
    }
}

pub struct Outline<'a> {
    pub rows: Vec<Row<'a>>,
    pub newest: Option<&'a Key>,
}

/// Returns how many calls, and how many findings, were trimmed from the report.
pub fn dropped(report: &Report) -> (u64, u64) {
    let findings: u64 = report.tally.summary.findings.values().sum();
    (
        report.tally.summary.calls.saturating_sub(report.calls.len() as u64),
        findings.saturating_sub(report.tally.findings.len() as u64),
    )
}

impl<'a> Outline<'a> {
    pub fn new(board: &'a Board, follower: &'a Follower) -> Self {
        let mut outline = Self { rows: Vec::new(), newest: board.newest.as_ref() };
        for session in &board.sessions {
            if let Some(report) = session.ended.as_deref().or_else(|| follower.report(&session.id))
            {
                outline.add(session, report, board);
            }
        }
        outline
    }

    pub fn find(&self, key: &Key) -> Option<usize> {
        self.rows.iter().position(|row| row.item == key.item && row.session.id == key.session)
    }

    fn add(&mut self, session: &'a Session, report: &'a Report, board: &Board) {
        let row = |item| Row { session, report, item, head: None, is_unfolded: false };
        let (mut findings, mut orphans) = (BTreeMap::<Owner, Vec<Item>>::new(), Vec::new());
        for (number, finding) in &report.tally.findings {
            if session.findings.get(number).is_some_and(|advice| advice.passes) {
                match owner(&finding.lead) {
                    Some(call) if !report.calls.contains_key(&call) => &mut orphans,
                    owner => findings.entry(owner).or_default(),
                }
                .push(Item::Finding(*number));
            }
        }
        self.rows.push(row(Item::Session));
        self.rows.extend((dropped(report) != (0, 0)).then(|| row(Item::Dropped)));
        self.rows.extend(orphans.into_iter().map(row));
        let no_call = session.groups.contains_key(&None).then_some(None);
        for owner in no_call.into_iter().chain(report.calls.keys().copied().map(Some)) {
            let (head, group) = (Some(self.rows.len()), session.groups.get(&owner));
            let is_toggled = group.is_some_and(|group| group.is_toggled);
            let is_unfolded = !board.search.is_empty() || board.starts_unfolded != is_toggled;
            let mut items = vec![Item::Group(owner)];
            items.extend(findings.remove(&owner).unwrap_or_default());
            if let Some(group) = group.filter(|_| is_unfolded) {
                let has_dropped = group.count > group.kept.len() as u64;
                items.extend(has_dropped.then_some(Item::DroppedEffects(owner)));
                items.extend(group.kept.iter().map(|judged| Item::Effect(owner, judged.number)));
            }
            self.rows.extend(items.into_iter().map(|item| Row { head, is_unfolded, ..row(item) }));
        }
        self.rows.extend((0..report.tally.gaps.len()).map(|index| row(Item::Gap(index))));
    }
}
