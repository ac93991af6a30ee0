//! What a file was just before it changed. Where no scan has noted it, its repository can still tell.

use std::rc::Rc;

use git2::Oid;
use hashbrown::HashMap;
use observer_core::{
    changes::Changed,
    kept::Committed,
    name::Name,
    path,
    record::{Lost, Stake, Time},
};

use super::{
    files::Version,
    history,
    repository::{self, Repository},
    state::State,
};

const MAX_STASHES: usize = 8;

/// A repository, with the commits in which a file counts as committed.
pub struct Opened {
    pub repository: Repository,
    pub commits: Vec<Oid>,
}

/// Those that one question has needed.
#[derive(Default)]
pub struct Repositories {
    by_root: HashMap<Name, Option<Rc<Opened>>>,
    /// The root above the latest folder. The next file is likely in that folder too.
    recent: Option<(Name, Option<Name>)>,
}

/// Where a file stands.
pub struct Place {
    /// The path that it had before a folder above it was moved.
    pub origin: Name,
    pub is_generated: bool,
    /// It is in no workspace.
    pub is_outside: bool,
    pub opened: Option<Rc<Opened>>,
    /// It is in a repository that cannot be read.
    is_unreadable: bool,
}

impl Repositories {
    pub fn open(&mut self, root: &Name, state: &State) -> Option<Rc<Opened>> {
        let open = || {
            let repository = Repository::open(root).ok()?;
            let mut commits = repository.recent_commits();
            if commits.first().is_some_and(|head| repository.git.find_commit(*head).is_err()) {
                return None;
            }
            commits.extend(
                state
                    .roots
                    .get(root)
                    .and_then(|root| root.head)
                    .filter(|head| !commits.contains(head)),
            );
            Some(Rc::new(Opened { repository, commits }))
        };
        self.by_root.entry(root.clone()).or_insert_with(open).clone()
    }

    fn root_above(&mut self, path: &[u8]) -> Option<Name> {
        let folder = path::parent(path)?;
        self.recent.take_if(|(known, _)| **known != *folder);
        self.recent.get_or_insert_with(|| (folder.into(), repository::root_above(folder))).1.clone()
    }

    pub fn place(&mut self, file: &Changed, state: &State) -> Place {
        let (mut origin, mut is_generated) = (file.path.clone(), file.is_generated);
        for (to, from, was_generated) in state.moves.iter().rev() {
            if let Some(inside) = path::below(to, &origin) {
                origin = path::join(from, inside);
                let workspace = state.root_of(&origin).map(|(_, root)| &root.workspace);
                is_generated = *was_generated || state.rules.is_generated(&origin, workspace);
            }
        }
        let scanned = state.root_of(&origin).filter(|(_, root)| root.is_repository);
        let scanned = scanned.map(|(root, _)| Name::from(root));
        // A repository in a cache or a package folder is as generated as the rest.
        let root = if is_generated { scanned } else { scanned.max(self.root_above(&origin)) };
        let opened = root.as_ref().and_then(|root| self.open(root, state));
        let is_outside = !path::ancestors(&origin).any(|folder| state.scans.contains_key(folder));
        Place {
            is_outside,
            is_unreadable: root.is_some() && opened.is_none(),
            origin,
            is_generated,
            opened,
        }
    }
}

impl Place {
    /// What the latest commit that has the path has there, and whether that is a folder.
    pub fn committed(&self) -> Option<(Oid, bool)> {
        let opened = self.opened.as_ref()?;
        opened.commits.iter().find_map(|commit| opened.repository.entry(*commit, &self.origin))
    }

    /// Where git has the version, which must be a committed one, and its size there.
    pub fn commit_of(&self, version: &Version) -> Option<(Committed, u64)> {
        let (Opened { repository, commits }, blob) = (&**self.opened.as_ref()?, version.base?);
        let commit =
            commits.iter().find(|own| repository.blob(**own, &self.origin) == Some(blob))?;
        let (root, path) = (repository.root.clone(), self.origin.clone());
        Some((
            Committed { root, commit: commit.to_string(), path, is_verbatim: false },
            repository.size(blob)?,
        ))
    }

    /// A stash or a recent commit that has taken the uncommitted version in.
    pub fn commit_holding(&self, version: &Version) -> Option<(&Repository, Oid)> {
        let Opened { repository, commits } = &**self.opened.as_ref()?;
        let parts_of =
            |stash| history::parts_of_stash(repository, stash).map(move |part| (stash, part));
        let mut stashed = repository.stashes().into_iter().take(MAX_STASHES).flat_map(parts_of);
        let (holder, _) = if version.blob.is_some() {
            let all: Vec<_> = stashed.chain(commits.iter().map(|own| (*own, *own))).collect();
            let parts: Vec<_> = all.iter().map(|(_, part)| *part).collect();
            let found = history::holder_among(repository, &parts, &self.origin, version)?;
            all.into_iter().find(|(_, part)| *part == found)?
        } else {
            // Its content was never read, so a stash that has the path at all is taken to hold it.
            let differs = |blob| Some(blob) != version.base;
            stashed.find(|(_, part)| repository.blob(*part, &self.origin).is_some_and(differs))?
        };
        Some((repository, holder))
    }

    /// Whether a scan had seen all of its repository or workspace by then.
    pub fn was_scanned(&self, time: Time, state: &State) -> bool {
        state.root_of(&self.origin).is_some_and(|(folder, root)| {
            let is_same = self.opened.as_ref().is_none_or(|own| *own.repository.root == *folder);
            is_same && root.known_since.is_some_and(|since| since <= time)
        })
    }

    /// `None` where nothing can be said. An only copy without a stamp was never seen, and may not have existed.
    pub fn version_before(
        &self,
        file: &Changed,
        time: Time,
        is_folder: bool,
        state: &State,
    ) -> Option<Version> {
        if let Some(known) = state.files.at(&file.path, time) {
            let commits =
                self.opened.iter().flat_map(|own| own.commits.iter().map(move |id| (own, *id)));
            let mut committed =
                commits.filter_map(|(own, id)| own.repository.blob(id, &self.origin));
            return Some(match known.blob.filter(|blob| committed.any(|held| held == *blob)) {
                Some(blob) => Version { stamp: known.stamp, ..Version::committed(blob) },
                None if self.is_generated && !known.is_moved && known.base.is_none() => {
                    Version::new(Stake::Generated)
                }
                None => known.clone(),
            });
        }
        let (was_scanned, root) = (self.was_scanned(time, state), state.root_of(&self.origin));
        let workspace = root.map(|(_, root)| &root.workspace);
        let was_ignored = root.is_some_and(|(_, root)| {
            path::ancestors(&self.origin).any(|above| root.ignored.contains(above))
        });
        let is_ignored = || {
            was_ignored
                || self
                    .opened
                    .as_ref()
                    .is_some_and(|own| own.repository.ignores(&self.origin, is_folder))
        };
        Some(match self.committed() {
            Some((blob, _)) if was_scanned => Version::committed(blob),
            Some((blob, _)) => Version { what: Lost::Unchecked, ..Version::committed(blob) },
            // A worktree's `.git` only says where its repository is.
            None if self.is_generated
                || (path::file_name(&self.origin) == b".git" && !is_folder) =>
            {
                Version::new(Stake::Generated)
            }
            None if is_ignored() && !state.rules.is_data(&self.origin, workspace) => {
                Version::new(Stake::Ignored)
            }
            // The repository has gone since the scan, which noted every file that it did not hold.
            None if self.is_unreadable => was_scanned.then(|| Version::new(Stake::Committed))?,
            None => Version::new(Stake::OnlyCopy),
        })
    }
}
