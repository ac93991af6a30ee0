//! A repository's branches and stashes, and which of their commits are someone's work.

use std::collections::BTreeMap;

use git2::Oid;
use hashbrown::HashSet;
use observer_core::{name::Name, record::Time};

use super::repository::Repository;
use crate::system::clock;

const MAX_BRANCHES: usize = 4096;
const MAX_NEW_COMMITS: usize = 1024;
const MAX_LEFT_BEHIND: usize = 256;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Branch(Name),
    Stash(Oid),
    /// The log of a branch that has moved off the commit.
    Log(Oid),
}

pub type Tips = BTreeMap<Holder, Oid>;

#[derive(Default)]
pub struct Refs {
    /// Each with the time at which a scan found it gone.
    tips: BTreeMap<Holder, (Oid, Option<Time>)>,
    first_seen: Option<Time>,
    /// The commits that the conversation made, and those of them that hold someone else's only copy.
    own: HashSet<Oid>,
    precious: HashSet<Oid>,
}

impl Refs {
    pub fn read(repository: &Repository) -> Tips {
        let branches =
            repository.git.references_glob("refs/heads/*").into_iter().flatten().flatten();
        let branches = branches.take(MAX_BRANCHES).filter_map(|branch| {
            Some((Holder::Branch(branch.shorthand_bytes().into()), branch.target()?))
        });
        branches.chain(repository.stashes().into_iter().map(|id| (Holder::Stash(id), id))).collect()
    }

    /// Takes in what a scan saw. What the conversation has dropped may be asked about only afterwards.
    pub fn note(&mut self, tips: Tips, seen: Time) {
        self.first_seen.get_or_insert(seen);
        for (holder, (_, gone)) in &mut self.tips {
            if !tips.contains_key(holder) && !matches!(holder, Holder::Log(_)) {
                gone.get_or_insert(seen);
            }
        }
        self.tips.extend(tips.into_iter().map(|(holder, id)| (holder, (id, None))));
    }

    pub fn was_seen_by(&self, time: Time) -> bool {
        self.first_seen.is_some_and(|seen| seen <= time)
    }

    pub fn mark_precious(&mut self, commit: Oid) {
        self.precious.insert(commit);
    }

    pub fn is_someones(&self, commit: Oid) -> bool {
        self.precious.contains(&commit) || !self.own.contains(&commit)
    }

    /// Takes in what the conversation has done to them since `time`. Returns what it dropped.
    pub fn settle(&mut self, repository: &Repository, time: Time, has_expired_logs: bool) -> Tips {
        let now = Self::read(repository);
        // A commit that was only rebased or picked keeps its author's time.
        let began = clock::wall_time(self.first_seen.unwrap_or(time)).as_second();
        for (holder, id) in &now {
            let before = self.tips.get(holder).map(|(id, _)| *id);
            if before == Some(*id) {
                continue;
            }
            let new = repository.git.revwalk().and_then(|mut walk| {
                self.tips.values().for_each(|(known, _)| _ = walk.hide(*known));
                walk.push(*id).map(|()| walk)
            });
            let is_fresh = |id: &Oid| {
                repository
                    .git
                    .find_commit(*id)
                    .is_ok_and(|own| own.author().when().seconds() >= began)
            };
            self.own
                .extend(new.into_iter().flatten().flatten().take(MAX_NEW_COMMITS).filter(is_fresh));
            let left =
                before.filter(|old| repository.git.graph_descendant_of(*id, *old) == Ok(false));
            if let Some(old) = left.filter(|_| self.tips.len() < now.len() + MAX_LEFT_BEHIND) {
                self.tips.insert(Holder::Log(old), (old, None));
            }
        }
        let is_gone = |holder: &Holder| match holder {
            Holder::Log(_) => has_expired_logs,
            _ => !now.contains_key(holder),
        };
        let gone = self.tips.extract_if(.., |holder, _| is_gone(holder));
        let dropped = gone
            .filter(|(_, (_, gone))| gone.is_none_or(|gone| gone > time))
            .map(|(holder, (id, _))| (holder, id));
        let dropped = dropped.collect();
        self.tips.extend(now.into_iter().map(|(holder, id)| (holder, (id, None))));
        dropped
    }
}
