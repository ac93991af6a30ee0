//! What is known of each file that is not simply as it was committed, and since when.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use git2::Oid;
use observer_core::{
    name::Name,
    path,
    record::{Lost, SECOND, Stake, Time},
};

use super::{
    content::{Content, Stamp},
    held::Held,
    repository::Repository,
    words::{Sample, Words},
};

const MAX_FILES: usize = 100_000;
/// A change is asked about some seconds after it happened. What it replaced is kept for this long.
pub const MEMORY: Time = 60 * SECOND;

/// One state of a file.
#[derive(Clone)]
pub struct Version {
    pub stake: Stake,
    /// What its loss would be.
    pub what: Lost,
    pub stamp: Option<Stamp>,
    /// The id of its content, and of what the commit has at its path.
    pub blob: Option<Oid>,
    pub base: Option<Oid>,
    /// The words that it adds to that base.
    pub change: Option<Arc<Sample>>,
    /// It came from another place, so where it is says nothing of it.
    pub is_moved: bool,
    /// Since when it has had uncommitted edits of the conversation's own.
    pub edited_since: Option<Time>,
    pub held: Option<Arc<Held>>,
}

impl Version {
    pub fn new(stake: Stake) -> Self {
        let what = match stake {
            Stake::MadeHere | Stake::Generated => Lost::Spare,
            Stake::Ignored => Lost::Ignored,
            Stake::Committed => Lost::Committed,
            Stake::OnlyCopy => Lost::OnlyCopy,
        };
        Self {
            stake,
            what,
            stamp: None,
            blob: None,
            base: None,
            change: None,
            is_moved: false,
            edited_since: None,
            held: None,
        }
    }

    pub fn committed(base: Oid) -> Self {
        Self { base: Some(base), ..Self::new(Stake::Committed) }
    }

    pub fn size(&self) -> Option<u64> {
        self.stamp.map(|stamp| stamp.size)
    }

    /// Notes what the content is, and what it adds to the commit's. If nothing, the file is committed.
    pub fn described(self, content: Option<&Content>, repository: Option<&Repository>) -> Self {
        let Some(content) = content else { return self };
        let blob = content.id();
        let stored = || repository?.content(self.base?);
        let stored = (blob != self.base).then(stored).flatten();
        if let Some(base) = self.base
            && (blob == self.base || stored.as_ref().is_some_and(|own| content.is_checkout_of(own)))
        {
            return Self { stamp: self.stamp, blob, ..Self::committed(base) };
        }
        let nothing = Words::default();
        let base = stored.as_ref().and_then(Content::words).unwrap_or(&nothing);
        Self {
            blob,
            change: content.words().map(|words| Arc::new(Sample::of(words, base))),
            ..self
        }
    }

    /// How many hundredths of its change the content has, if that can be told.
    pub fn percent_in(&self, content: &Content) -> Option<usize> {
        let id = content.id();
        if id == self.blob {
            return Some(100);
        }
        if id == self.base {
            return Some(0);
        }
        self.change.as_ref()?.percent_in(content.words()?)
    }
}

/// For each path: when it was looked at, and what was found if it was anything of note.
#[derive(Default)]
pub struct Files(BTreeMap<Name, Vec<(Time, Option<Version>)>>);

impl Files {
    pub fn at(&self, path: &[u8], time: Time) -> Option<&Version> {
        self.0.get(path)?.iter().rfind(|(seen, _)| *seen <= time)?.1.as_ref()
    }

    pub fn latest(&self, path: &[u8]) -> Option<&Version> {
        self.at(path, Time::MAX)
    }

    /// False if there is no room for it.
    pub fn add(&mut self, path: &Name, seen: Time, version: Option<Version>) -> bool {
        if !self.0.contains_key(path) && (version.is_none() || self.0.len() >= MAX_FILES) {
            return version.is_none();
        }
        let versions = self.0.entry(path.clone()).or_insert_with(|| Vec::with_capacity(1));
        versions.retain(|(other, _)| *other != seen);
        versions.insert(versions.partition_point(|(other, _)| *other < seen), (seen, version));
        true
    }

    /// The conversation has left it so. Whatever a scan made of that meanwhile is wrong.
    pub fn set(&mut self, path: &Name, version: Option<Version>) {
        self.0.remove(path);
        self.add(path, 0, version);
    }

    /// Those in the folder, and the folder's own name.
    pub fn within(&self, folder: &[u8]) -> Vec<Name> {
        let start = [folder, b"/"].concat();
        let after = self.0.range::<[u8], _>((Bound::Included(&*start), Bound::Unbounded));
        let inside = after.map(|(path, _)| path).take_while(|path| path.starts_with(&start));
        inside.chain(self.0.get_key_value(folder).map(|(path, _)| path)).cloned().collect()
    }

    /// The only copies and ignored files in the folder of which no copy is held.
    pub fn unheld_within(&self, folder: &[u8]) -> Vec<Name> {
        let is_unheld = |own: &Version| {
            matches!(own.stake, Stake::OnlyCopy | Stake::Ignored)
                && own.held.as_ref().is_none_or(|held| held.is_missed())
        };
        let mut paths = self.within(folder);
        paths.retain(|path| self.latest(path).is_some_and(is_unheld));
        paths
    }

    pub fn move_folder(&mut self, from: &[u8], to: &[u8], time: Time) {
        for old in self.within(from) {
            let version = self.at(&old, time).map(|own| Version { is_moved: true, ..own.clone() });
            self.0.remove(&old);
            self.set(&path::join(to, path::below(from, &old).unwrap_or_default()), version);
        }
    }

    pub fn forget_superseded(&mut self, now: Time) {
        self.0.retain(|_, versions| {
            let old = versions.partition_point(|(seen, _)| seen + MEMORY < now);
            versions.drain(..old.saturating_sub(1));
            versions.iter().any(|(_, version)| version.is_some())
        });
    }
}
