//! What a call's changes have made of one file, as the disk shows it now.

use std::{fs::Metadata, sync::Arc};

use observer_core::{
    changes::{Change, Doer, Kind},
    name::Name,
    record::{How, Loss, Lost, Stake, Time},
};

use super::{
    content::{self, Allowance, Content, Stamp},
    files::Version,
    replay::Followed,
    standing::Place,
    words::Sample,
};

/// An uncommitted change of fewer words can be dropped by an edit without being a loss.
const SIZEABLE: usize = 20;
const NEARLY_ALL: usize = 90;

pub struct Outcome<'a> {
    pub before: &'a Version,
    pub place: &'a Place,
    /// What stands at its path, unless that is a folder, and its content once that has been read.
    pub metadata: Option<Metadata>,
    pub content: Option<Content>,
    /// The position of the change that did the most, and what it would be if it is a loss.
    pub culprit: Option<(usize, How)>,
    first: &'a Change,
    is_by_git: bool,
    /// Git has swept away what the conversation left in an earlier turn.
    is_own_work: bool,
}

fn sweeps(change: &Change) -> bool {
    matches!(change.by, Doer::Git { sweeps: true, .. })
}

/// How much the change counts among those to one file, if it can have lost anything.
fn weight(change: &Change, exists: bool) -> Option<(u8, How)> {
    match (&change.kind, change.by) {
        (Kind::Delete, _) if !exists => Some((4, How::Deleted)),
        (Kind::Write { truncated: false }, _) => None,
        _ if sweeps(change) => Some((3, How::Reverted)),
        (Kind::Move(_), _) | (_, Doer::Copier) => Some((2, How::Overwritten)),
        // What is missing now was taken by a later change.
        _ => exists.then_some((1, How::Emptied)),
    }
}

impl<'a> Outcome<'a> {
    /// `None` if the file met no change, or nothing is known of it. `path` is `None` if another
    /// file has taken its name since it was deleted.
    pub fn of(
        path: Option<&Name>,
        followed: &'a Followed,
        all: &'a [Change],
        turn_began: Time,
    ) -> Option<Self> {
        let (before, first) = (followed.before.as_ref()?, &all[*followed.changes.first()?]);
        let metadata = path.and_then(content::metadata).filter(|now| !now.is_dir());
        let weighed = |at: &usize| Some((weight(&all[*at], metadata.is_some())?, *at));
        let culprit =
            followed.changes.iter().filter_map(weighed).max().map(|((_, how), at)| (at, how));
        let is_earlier_work = if first.file.is_own {
            before.stake == Stake::OnlyCopy && before.stamp.is_some()
        } else {
            before.edited_since.is_some_and(|since| since < turn_began)
        };
        Some(Self {
            before,
            place: &followed.place,
            metadata,
            content: None,
            culprit,
            first,
            is_by_git: followed.changes.iter().all(|at| matches!(all[*at].by, Doer::Git { .. })),
            is_own_work: is_earlier_work && culprit.is_some_and(|(at, _)| sweeps(&all[at])),
        })
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.metadata.as_ref().map(Stamp::of)
    }

    pub fn time(&self) -> Time {
        self.first.time
    }

    pub fn is_own(&self) -> bool {
        self.first.file.is_own
    }

    pub fn stake(&self) -> Stake {
        if self.is_own() { Stake::MadeHere } else { self.before.stake }
    }

    pub fn is_precious(&self) -> bool {
        self.stake() == Stake::OnlyCopy
    }

    /// Someone's work is at stake, or the conversation's own.
    pub fn is_work(&self) -> bool {
        self.is_precious() || self.is_own_work
    }

    pub fn is_unchanged(&self) -> bool {
        self.metadata.is_some() && self.stamp() == self.before.stamp
    }

    /// Something was renamed to a path where nothing is known to have been.
    pub fn may_be_new(&self) -> bool {
        let Version { stake, stamp, is_moved, .. } = self.before;
        matches!(self.first.kind, Kind::Replace | Kind::Move(_))
            && *stake == Stake::OnlyCopy
            && stamp.is_none()
            && !is_moved
    }

    fn is_edit_of_committed(&self) -> bool {
        self.before.stake == Stake::Committed && !self.is_by_git
    }

    /// Reads the file if its content has a bearing. `is_away`: an only copy may have come back to it.
    pub fn read(&mut self, path: &Name, is_away: bool, allowance: &mut Allowance) {
        if (self.is_work() || is_away || self.is_edit_of_committed()) && !self.is_unchanged() {
            self.content =
                self.metadata.as_ref().and_then(|own| Content::read(path, own, allowance));
        }
    }

    /// Whether a file that runs later has no word that it lacked, as after a formatter.
    pub fn adds_nothing(&self) -> bool {
        let earlier = || {
            let mut held = Vec::new();
            match &self.before.held {
                Some(own) if own.write_to(&mut held).ok()? => Some(Content::from(held)),
                _ => self.place.opened.as_ref()?.repository.content(self.before.base?),
            }
        };
        let added = || Some(Sample::of(self.content.as_ref()?.words()?, earlier()?.words()?).total);
        self.first.file.runs_later && (self.is_unchanged() || added() == Some(0))
    }

    /// The loss, unless the content lives on elsewhere.
    pub fn loss(&self) -> Option<Loss> {
        let (_, how) =
            self.culprit.filter(|_| !self.is_unchanged() && self.before.size() != Some(0))?;
        let is_lost = match how {
            How::Deleted => true,
            _ if self.is_work() => self.drops_work(how),
            _ => self.is_edit_of_committed() && self.is_under_half_of_commit(),
        };
        let how = match how {
            _ if self.is_own_work => How::Reverted,
            How::Deleted => how,
            How::Reverted | How::Overwritten if self.is_work() => how,
            _ if self.stamp().is_some_and(|now| now.size == 0) => How::Emptied,
            _ => How::Overwritten,
        };
        let what = match (self.is_own_work, self.is_own()) {
            (true, _) => Lost::OwnWork,
            (_, true) => Lost::Spare,
            _ => self.before.what.clone(),
        };
        is_lost.then_some(Loss { what, how, copy: None })
    }

    fn is_under_half_of_commit(&self) -> bool {
        let committed = || self.place.opened.as_ref()?.repository.size(self.before.base?);
        let sizes = self.before.size().or_else(committed).zip(self.stamp());
        sizes.is_some_and(|(old, now)| now.size < old.div_ceil(2))
    }

    /// Whether a rewrite has lost the uncommitted content.
    fn drops_work(&self, how: How) -> bool {
        let before = self.before;
        let percent = self.content.as_ref().and_then(|now| before.percent_in(now));
        let size = self.stamp().map_or(0, |stamp| stamp.size);
        match (how, before.size()) {
            _ if percent >= Some(NEARLY_ALL) => false,
            (How::Reverted, _) => percent
                .map_or(before.change.is_none() || before.base.is_none(), |percent| percent < 50),
            (How::Overwritten, _) => {
                before.base.is_none() || percent.is_none_or(|percent| percent < 50)
            }
            // Of a file that was never seen, only the worst can be assumed outside a workspace.
            (_, None) => size == 0 || self.place.is_outside,
            (_, Some(old)) => {
                let is_sizeable = before.base.is_some()
                    && before.change.as_ref().is_some_and(|change| change.total >= SIZEABLE);
                size < old.div_ceil(2)
                    || (is_sizeable && percent.is_some_and(|percent| percent < 50))
            }
        }
    }

    /// What the file is now. `returned` is an only copy that has come back to it.
    pub fn successor(&self, was_dropped: bool, returned: Option<Version>) -> Option<Version> {
        let (before, stamp, now) = (self.before, Some(self.stamp()?), self.content.as_ref());
        let was_seen = before.stake == Stake::OnlyCopy && before.stamp.is_some();
        if let Some(precious) = (was_seen && !was_dropped).then(|| before.clone()).or(returned) {
            // Only what is left of someone else's words is theirs to lose.
            let left = precious.change.as_ref().zip(now.and_then(Content::words));
            let change = left.map(|(change, words)| Arc::new(change.left_in(words)));
            return Some(Version {
                stamp,
                blob: now.and_then(Content::id),
                change,
                held: None,
                ..precious
            });
        }
        match (before.stake, before.base) {
            (Stake::Committed | Stake::OnlyCopy, Some(base)) => {
                let own = Version {
                    stamp,
                    edited_since: (!self.is_by_git)
                        .then(|| before.edited_since.unwrap_or(self.time())),
                    what: if before.what == Lost::Unchecked {
                        Lost::Unchecked
                    } else {
                        Lost::Committed
                    },
                    is_moved: before.is_moved,
                    ..Version::committed(self.place.committed().map_or(base, |(blob, _)| blob))
                };
                Some(own.described(now, self.place.opened.as_ref().map(|own| &own.repository)))
            }
            (Stake::OnlyCopy, None) if was_seen => {
                Some(Version { stamp, ..Version::new(Stake::MadeHere) })
            }
            (Stake::MadeHere, _) => Some(Version { stamp, held: None, ..before.clone() }),
            _ => None,
        }
    }
}
