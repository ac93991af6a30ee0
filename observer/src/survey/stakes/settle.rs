//! Replays a call's changes on what was known of the files, and sees what is left of each.

use std::{collections::BTreeMap, sync::Arc};

use observer_core::{
    changes::{Change, Changed, Changes, Doer, Kind, split_at_git},
    name::Name,
    path,
    record::{Fate, How, Loss, Lost, Stake, Surveyed, Time},
};

use super::{
    content::{self, Allowance, Content, Stamp},
    copies::Found,
    files::Version,
    git_folder,
    history::{self, holder_among},
    scan::described,
    standing::{Place, Repositories},
    state::{State, Survey},
};

const MAX_BYTES: u64 = 256 << 20;
const MAX_MOVES: usize = 256;
const MAX_AWAY: usize = 64 * 1024;
/// An uncommitted change of fewer words can be dropped by an edit without being a loss.
const SIZEABLE: usize = 20;
const NEARLY_ALL: usize = 90;

/// One file's content, through the changes that it meets.
struct Followed {
    before: Option<Version>,
    place: Place,
    /// The positions of those changes.
    changes: Vec<usize>,
}

struct Settling<'a> {
    state: &'a mut State,
    changes: &'a [Change],
    turn_began: Time,
    repositories: Repositories,
    copies: Option<Found>,
    allowance: Allowance,
    fates: Vec<Option<Fate>>,
    heirs: Vec<Name>,
}

pub fn settle(survey: &Survey, rules: &str, question: Changes) -> Surveyed {
    let Changes { call, changes, made, turn_began } = question;
    let mut state = survey.state();
    state.set_rules(rules);
    state.copies.add(made);
    let mut settling = Settling {
        state: &mut state,
        changes: &changes,
        turn_began,
        repositories: Repositories::default(),
        copies: None,
        allowance: Allowance(MAX_BYTES),
        fates: vec![None; changes.len()],
        heirs: Vec::new(),
    };
    settling.run();

    let mut by_effect: Vec<_> =
        changes.iter().map(|change| change.effect).zip(settling.fates).collect();
    by_effect.sort_by_key(|(effect, _)| *effect);
    let runs = by_effect.chunk_by(|(_, one), (_, other)| one == other);
    let fates =
        runs.filter_map(|run| Some((run.first()?.0, run.last()?.0, run.first()?.1.clone()?)));
    let until = changes.last().map_or(0, |change| change.effect);
    Surveyed { call, until, fates: fates.collect(), heirs: settling.heirs }
}

impl Settling<'_> {
    fn run(&mut self) {
        let mut live = BTreeMap::<Name, Followed>::new();
        // Those that another older file was moved onto, and the changes inside each `.git`.
        let (mut replaced, mut in_git) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (at, change) in self.changes.iter().enumerate() {
            let path = &change.file.path;
            if !live.contains_key(path) {
                let place = self.repositories.place(&change.file, self.state);
                let whole = [&place.origin, &b"/"[..]].concat();
                let is_folder = matches!(change.kind, Kind::DeleteFolder);
                if let Some((origin, inside)) =
                    split_at_git(if is_folder { &whole } else { &place.origin })
                    && !matches!(change.kind, Kind::Move(_))
                {
                    let length =
                        (path.len() + usize::from(is_folder)).saturating_sub(inside.len() + 1);
                    in_git
                        .entry((
                            Name::from(&path[..length]),
                            Name::from(origin),
                            place.is_generated,
                        ))
                        .or_default()
                        .push(at);
                    continue;
                }
                let before = place.version_before(&change.file, change.time, is_folder, self.state);
                live.insert(path.clone(), Followed { before, place, changes: Vec::new() });
            }
            if let Kind::Move(from) = &change.kind {
                let mut target = live.remove(path).filter(|_| !change.file.is_own);
                if let Some(own) = &mut target {
                    own.changes.push(at);
                }
                replaced.extend(target.map(|target| (path.clone(), target)));
                self.carry(from, at, &mut live);
            } else if let Some(followed) = live.get_mut(path) {
                followed.changes.push(at);
            }
        }
        let mut folders = Vec::new();
        for (path, followed) in replaced {
            self.conclude(&path, &followed, false);
        }
        for (path, followed) in live {
            if followed
                .changes
                .iter()
                .any(|at| matches!(self.changes[*at].kind, Kind::DeleteFolder))
            {
                folders.push((path, followed));
            } else {
                self.conclude(&path, &followed, true);
            }
        }
        for ((folder, origin, is_generated), own) in in_git {
            let changes: Vec<_> = own.iter().map(|at| &self.changes[*at]).collect();
            let fates = git_folder::fates(
                (&folder, &origin),
                is_generated,
                &changes,
                self.state,
                &mut self.allowance,
            );
            own.into_iter().zip(fates).for_each(|(at, fate)| self.fates[at] = fate);
        }
        self.conclude_folders(&folders);
    }

    /// The stake follows the content to its new name.
    fn carry(&mut self, from: &Changed, at: usize, live: &mut BTreeMap<Name, Followed>) {
        let Change { file: to, time, .. } = &self.changes[at];
        let mut moved = live.remove(&from.path).unwrap_or_else(|| {
            let place = self.repositories.place(from, self.state);
            Followed {
                before: place.version_before(from, *time, false, self.state),
                place,
                changes: Vec::new(),
            }
        });
        let stake = moved.before.as_ref().map(|before| before.stake);
        // Many programs rewrite a file by moving it to a backup first.
        let is_back = content::metadata(&from.path).is_some_and(|now| !now.is_dir());
        self.fates[at] = stake.map(|stake| Fate { stake, loss: None, is_back });
        let is_file = moved.before.as_ref().is_some_and(|own| own.stamp.is_some())
            || moved.place.committed().is_some_and(|(_, is_folder)| !is_folder)
            || content::metadata(&to.path).is_some_and(|now| !now.is_dir());
        self.state.files.move_folder(&from.path, &to.path, *time);
        if !(is_file || moved.place.is_generated && to.is_generated) {
            let known = &mut self.state.moves;
            known.drain(..(known.len() + 1).saturating_sub(MAX_MOVES));
            known.push((to.path.clone(), from.path.clone(), from.is_generated));
            let inside: Vec<_> =
                live.extract_if(.., |own, _| path::is_within(&from.path, own)).collect();
            for (old, followed) in inside {
                live.insert(
                    path::join(&to.path, path::below(&from.path, &old).unwrap_or_default()),
                    followed,
                );
            }
        }
        moved.before.iter_mut().for_each(|before| before.is_moved = true);
        live.insert(to.path.clone(), moved);
    }

    /// `stays`: what now stands at the path is this file's successor, and not another older file.
    fn conclude(&mut self, path: &Name, followed: &Followed, stays: bool) {
        let Followed { before, place, changes: own } = followed;
        let changes = || own.iter().map(|at| (*at, &self.changes[*at]));
        let metadata = content::metadata(path).filter(|now| !now.is_dir());
        let stamp = metadata.as_ref().map(Stamp::of);
        let Some((_, first)) = changes().next() else {
            let moved = before.clone().filter(|own| {
                metadata.is_some()
                    && (own.stake != Stake::Generated || !place.is_generated || own.is_moved)
            });
            return self.state.files.set(path, moved.map(|own| Version { stamp, ..own }));
        };
        let Some(before) = before else { return };
        let is_delete = |change: &Change| matches!(change.kind, Kind::Delete);
        // Nothing says that a rename took the place of anything.
        if matches!(first.kind, Kind::Replace | Kind::Move(_))
            && before.stake == Stake::OnlyCopy
            && before.stamp.is_none()
            && !before.is_moved
        {
            let is_new = stays && place.was_scanned(first.time, self.state);
            return self
                .state
                .files
                .set(path, is_new.then(|| Version { stamp, ..Version::new(Stake::MadeHere) }));
        }
        let is_back = metadata.is_some() && changes().any(|(_, change)| is_delete(change));
        let weight = |change: &Change| match (&change.kind, change.by) {
            (Kind::Delete, _) if metadata.is_none() => Some((4, How::Deleted)),
            (Kind::Write { truncated: false }, _) => None,
            (_, Doer::Git { sweeps: true, .. }) => Some((3, How::Reverted)),
            (Kind::Move(_), _) | (_, Doer::Copier) => Some((2, How::Overwritten)),
            // What is missing now was taken by a later change.
            _ => metadata.is_some().then_some((1, How::Emptied)),
        };
        let culprit = changes().filter_map(|(at, change)| Some((weight(change)?, at))).max();
        let by_git = changes().all(|(_, change)| matches!(change.by, Doer::Git { .. }));
        let (is_own, time) = (first.file.is_own, first.time);
        let is_own_work = culprit
            .is_some_and(|(_, at)| matches!(self.changes[at].by, Doer::Git { sweeps: true, .. }))
            && if is_own {
                before.stake == Stake::OnlyCopy && before.stamp.is_some()
            } else {
                before.edited_since.is_some_and(|since| since < self.turn_began)
            };
        let is_precious = before.stake == Stake::OnlyCopy && !is_own;
        let is_unchanged = stamp.is_some() && stamp == before.stamp;
        let needs_content = is_precious
            || is_own_work
            || self.state.away.contains_key(path)
            || (before.stake == Stake::Committed && !by_git);
        let now = metadata
            .as_ref()
            .filter(|_| needs_content && !is_unchanged)
            .and_then(|own| Content::read(path, own, &mut self.allowance));

        let how = culprit.filter(|_| !is_unchanged && before.size() != Some(0)).and_then(
            |((_, how), _)| match how {
                How::Deleted => Some(how),
                _ if is_precious || is_own_work => {
                    rewrite_loss(before, how, stamp, now.as_ref(), place)
                }
                _ if before.stake == Stake::Committed && !by_git => {
                    let size = before
                        .size()
                        .or_else(|| place.opened.as_ref()?.repository.size(before.base?))?;
                    (stamp?.size < size.div_ceil(2)).then(|| shrinking(stamp))
                }
                _ => None,
            },
        );
        let is_held = how.is_some()
            && (is_precious || is_own_work)
            && self.is_held(path, before, place, is_precious);
        let stake = if is_own { Stake::MadeHere } else { before.stake };
        for at in own.iter().filter(|at| stays || matches!(self.changes[**at].kind, Kind::Move(_)))
        {
            let is_back = is_back && is_delete(&self.changes[*at]);
            if stays || how.is_some() && !is_held {
                self.fates[*at] = Some(Fate { stake, loss: None, is_back });
            }
        }
        if let Some((how, (_, at))) = how.filter(|_| !is_held).zip(culprit) {
            let (what, how) = match (is_own_work, is_own) {
                (true, _) => (Lost::OwnWork, How::Reverted),
                (_, true) => (Lost::Spare, how),
                _ => (before.what.clone(), how),
            };
            self.fates[at] = Some(Fate {
                stake,
                loss: Some(Loss { what, how }),
                is_back: is_back && is_delete(&self.changes[at]),
            });
        }
        if is_held && is_precious && self.state.away.len() < MAX_AWAY {
            self.state.away.insert(path.clone(), before.clone());
        }
        if stays && !is_unchanged && (metadata.is_some() || how.is_some()) {
            let left = stamp.filter(|_| !is_own).and_then(|stamp| {
                self.successor(path, followed, stamp, now.as_ref(), how.is_some(), (by_git, time))
            });
            self.state.files.set(path, left);
        }
    }

    /// What the file is now that the conversation has changed it.
    fn successor(
        &mut self,
        path: &Name,
        followed: &Followed,
        stamp: Stamp,
        now: Option<&Content>,
        was_dropped: bool,
        (by_git, time): (bool, Time),
    ) -> Option<Version> {
        let (before, stamp) = (followed.before.as_ref()?, Some(stamp));
        let has_returned = |away: &Version| now.is_some_and(|now| history::holds(now, away));
        let returned = self.state.away.get(path).filter(|away| has_returned(away)).cloned();
        if returned.is_some() {
            self.state.away.remove(path);
            self.heirs.push(path.clone());
        }
        let kept = Some(before.clone()).filter(|own| own.stake == Stake::OnlyCopy && !was_dropped);
        if let Some(precious) = kept.filter(|own| own.stamp.is_some()).or(returned) {
            // Only what is left of someone else's words is theirs to lose.
            let left = precious.change.as_ref().zip(now.and_then(Content::words));
            let change = left.map(|(change, words)| Arc::new(change.left_in(words)));
            return Some(Version { stamp, blob: now.and_then(Content::id), change, ..precious });
        }
        let repository = followed.place.opened.as_ref().map(|own| &own.repository);
        match (before.stake, before.base) {
            (Stake::Committed | Stake::OnlyCopy, Some(base)) => {
                let base = followed.place.committed().map_or(base, |(blob, _)| blob);
                let edited_since = (!by_git).then(|| before.edited_since.unwrap_or(time));
                let what =
                    if before.what == Lost::Unchecked { Lost::Unchecked } else { Lost::Committed };
                let own = Version {
                    stamp,
                    edited_since,
                    what,
                    is_moved: before.is_moved,
                    ..Version::committed(base)
                };
                Some(described(own, now, repository))
            }
            (Stake::OnlyCopy, None) if was_dropped && before.stamp.is_some() => {
                Some(Version { stamp, ..Version::new(Stake::MadeHere) })
            }
            (Stake::MadeHere, _) => Some(Version { stamp, ..before.clone() }),
            _ => None,
        }
    }

    /// Whether the conversation has committed, stashed, copied or packed it.
    fn is_held(
        &mut self,
        path: &Name,
        version: &Version,
        place: &Place,
        is_precious: bool,
    ) -> bool {
        if let Some(opened) = &place.opened {
            let repository = &opened.repository;
            let latest = repository.stashes().into_iter().take(8);
            let stashed = latest.flat_map(|stash| {
                history::parts_of_stash(repository, stash).map(move |part| (stash, part))
            });
            let all: Vec<_> =
                stashed.chain(opened.commits.iter().map(|commit| (*commit, *commit))).collect();
            let parts: Vec<_> = all.iter().map(|(_, part)| *part).collect();
            let holder = if version.blob.is_some() {
                holder_among(repository, &parts, &place.origin, version)
            } else {
                // Its content was never read, so a stash that has the path at all is taken to hold it.
                let has_it = |(stash, part): &&(_, _)| {
                    !opened.commits.contains(stash)
                        && repository
                            .blob(*part, &place.origin)
                            .is_some_and(|blob| Some(blob) != version.base)
                };
                all.iter().find(has_it).map(|(_, part)| *part)
            };
            if let Some((holder, _)) = all.iter().find(|(_, part)| Some(*part) == holder) {
                if is_precious {
                    self.state
                        .refs
                        .entry(repository.common_folder())
                        .or_default()
                        .mark_precious(*holder);
                }
                return true;
            }
        }
        let copies = self.copies.get_or_insert_with(|| self.state.copies.find());
        let Some((holders, is_plain)) = copies.holders(path, version, &mut self.allowance) else {
            return false;
        };
        for heir in holders.into_iter().filter(|_| is_precious) {
            if self.state.files.latest(&heir).is_some_and(|known| known.is_moved) {
                continue;
            }
            let stamp = content::metadata(&heir).map(|own| Stamp::of(&own));
            let whole = if is_plain { version.clone() } else { Version::new(Stake::OnlyCopy) };
            self.state.files.set(&heir, Some(Version { stamp, is_moved: true, ..whole }));
            self.heirs.push(heir);
        }
        true
    }

    /// A folder shares the gravest fate of what was in it. One that held nothing is nothing to lose.
    fn conclude_folders(&mut self, folders: &[(Name, Followed)]) {
        let mut gravest: BTreeMap<&[u8], Option<Fate>> =
            folders.iter().map(|(path, _)| (&**path, None)).collect();
        let rank =
            |fate: &Fate| (fate.loss.is_some(), fate.stake, std::cmp::Reverse(fate.loss.clone()));
        for (change, fate) in self.changes.iter().zip(&self.fates).filter(|_| !folders.is_empty()) {
            let (Some(fate), Kind::Delete) = (fate, &change.kind) else { continue };
            for above in path::ancestors(&change.file.path).skip(1) {
                match gravest.get_mut(above) {
                    Some(known) if known.as_ref().is_none_or(|known| rank(known) < rank(fate)) => {
                        *known = Some(fate.clone())
                    }
                    _ => break,
                }
            }
        }
        for (path, Followed { before, place, changes }) in folders {
            let is_in_work =
                place.is_generated || place.opened.is_some() || self.state.root_of(path).is_some();
            let empty =
                is_in_work.then_some(Fate { stake: Stake::Generated, loss: None, is_back: false });
            let fate = gravest
                .remove(&**path)
                .flatten()
                .map(|own| Fate { is_back: false, ..own })
                .or(empty.filter(|_| before.is_some()));
            for at in changes {
                self.fates[*at].clone_from(&fate);
            }
        }
    }
}

fn shrinking(now: Option<Stamp>) -> How {
    if now.is_some_and(|now| now.size == 0) { How::Emptied } else { How::Overwritten }
}

/// How the uncommitted content of `before` was lost to a rewrite, if it was.
fn rewrite_loss(
    before: &Version,
    how: How,
    stamp: Option<Stamp>,
    now: Option<&Content>,
    place: &Place,
) -> Option<How> {
    let percent = now.and_then(|now| before.percent_in(now));
    let size = stamp.map_or(0, |stamp| stamp.size);
    let is_lost = match (how, before.size()) {
        _ if percent >= Some(NEARLY_ALL) => false,
        (How::Reverted, _) => {
            percent.map_or(before.change.is_none() || before.base.is_none(), |percent| percent < 50)
        }
        (How::Overwritten, _) if before.base.is_none() => true,
        (How::Overwritten, _) => percent.is_none_or(|percent| percent < 50),
        // Of a file that was never seen, only the worst can be assumed outside a workspace.
        (_, None) => size == 0 || place.is_outside,
        (_, Some(old)) => {
            let is_sizeable = before.base.is_some()
                && before.change.as_ref().is_some_and(|change| change.total >= SIZEABLE);
            size < old.div_ceil(2) || (is_sizeable && percent.is_some_and(|percent| percent < 50))
        }
    };
    is_lost.then(|| if how == How::Emptied { shrinking(stamp) } else { how })
}
