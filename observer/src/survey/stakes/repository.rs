//! Reads a git repository through libgit2, which runs no filter, hook or monitor that its settings name.

use std::{cell::RefCell, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, sync::Once};

use git2::{ErrorCode, ObjectType, Oid, RepositoryOpenFlags};
use hashbrown::HashMap;
use observer_core::{name::Name, path};

use super::content::{self, Content, MAX_FILE};

/// How many of the commits that `HEAD` was last at may hold a file.
const RECENT: usize = 12;
const MAX_STASHES: usize = 256;

/// A folder's path, and its tree if the commit has one there.
type RecentFolder = (Vec<u8>, Option<Oid>);

pub struct Repository {
    pub git: git2::Repository,
    pub root: Name,
    /// The tree of a folder in a commit. The next file is likely in that folder too.
    trees: RefCell<HashMap<Oid, RecentFolder>>,
}

#[expect(unsafe_code, reason = "libgit2's options are global")]
fn set_options() {
    // Who owns a repository matters only to a reader that would run what its settings name.
    // SAFETY: it is set once, before this process opens any repository.
    unsafe { git2::opts::set_verify_owner_validation(false) }.ok();
    git2::opts::strict_hash_verification(false);
}

/// The folder, at or above `path`, that has a `.git`.
pub fn root_above(path: &[u8]) -> Option<Name> {
    let has_git = |folder: &&[u8]| content::metadata(&path::join(folder, b".git")).is_some();
    path::ancestors(path).find(has_git).map(Name::from)
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Repository {
    /// `root` is its work tree, or its own folder.
    pub fn open(root: &Name) -> Result<Self, git2::Error> {
        static OPTIONS: Once = Once::new();
        OPTIONS.call_once(set_options);
        let git =
            git2::Repository::open_ext(root.as_path(), RepositoryOpenFlags::NO_SEARCH, [""; 0])?;
        if let Some(error) = git.head().err().filter(|own| own.code() != ErrorCode::UnbornBranch) {
            return Err(error);
        }
        Ok(Self { git, root: root.clone(), trees: RefCell::default() })
    }

    /// The folder that its worktrees share.
    pub fn common_folder(&self) -> Name {
        path::join(b"/", &Name::of(self.git.commondir()))
    }

    pub fn hook_folder(&self) -> Option<Name> {
        let folder = self.git.config().ok()?.get_path("core.hooksPath").ok()?;
        // `/dev/null` and an empty value turn hooks off.
        let folder = path::join(&self.root, &Name::of(folder));
        (folder != self.root && !folder.starts_with(b"/dev/")).then_some(folder)
    }

    pub fn head(&self) -> Option<Oid> {
        self.git.refname_to_id("HEAD").ok()
    }

    pub fn has_commit(&self, id: Oid) -> bool {
        self.git.find_commit(id).and_then(|own| own.tree()).is_ok()
    }

    /// The latest first.
    pub fn stashes(&self) -> Vec<Oid> {
        self.log("refs/stash", MAX_STASHES).into_iter().map(|(_, new)| new).collect()
    }

    /// `HEAD`, then where it has been.
    pub fn recent_commits(&self) -> Vec<Oid> {
        let earlier = self.log("HEAD", RECENT).into_iter().map(|(old, _)| old);
        let mut commits: Vec<_> =
            self.head().into_iter().chain(earlier).filter(|id| !id.is_zero()).collect();
        commits.dedup();
        commits
    }

    fn log(&self, name: &str, most: usize) -> Vec<(Oid, Oid)> {
        // Asked for a log that is not there, libgit2 would make it.
        let has_log = self.git.reference_has_log(name).unwrap_or(false);
        let log = has_log.then(|| self.git.reflog(name).ok()).flatten();
        log.iter()
            .flat_map(git2::Reflog::iter)
            .take(most)
            .map(|entry| (entry.id_old(), entry.id_new()))
            .collect()
    }

    /// What the commit has at that absolute path, and whether it is a folder.
    pub fn entry(&self, commit: Oid, path: &[u8]) -> Option<(Oid, bool)> {
        let inside = path::below(&self.root, path)?;
        let name = path::file_name(inside);
        let folder = &inside[..inside.len() - name.len()];
        let mut trees = self.trees.borrow_mut();
        if trees.get(&commit).is_none_or(|(known, _)| known != folder) {
            let top = self.git.find_commit(commit).and_then(|own| own.tree()).ok();
            let find = |top: git2::Tree| match folder {
                [] => Some(top.id()),
                _ => Some(top.get_path(as_path(folder)).ok()?.id()),
            };
            trees.insert(commit, (folder.into(), top.and_then(find)));
        }
        let tree = self.git.find_tree(trees.get(&commit)?.1?).ok()?;
        let entry = tree.get_name_bytes(name)?;
        Some((entry.id(), entry.kind() != Some(ObjectType::Blob)))
    }

    pub fn blob(&self, commit: Oid, path: &[u8]) -> Option<Oid> {
        self.entry(commit, path).filter(|(_, is_folder)| !is_folder).map(|(id, _)| id)
    }

    pub fn size(&self, blob: Oid) -> Option<u64> {
        Some(self.git.odb().ok()?.read_header(blob).ok()?.0 as u64)
    }

    pub fn content(&self, blob: Oid) -> Option<Content> {
        self.size(blob).filter(|size| *size <= MAX_FILE)?;
        Some(self.git.find_blob(blob).ok()?.content().to_vec().into())
    }

    pub fn ignores(&self, path: &[u8], is_folder: bool) -> bool {
        path::below(&self.root, path).is_some_and(|inside| {
            let inside = [inside, if is_folder { b"/" } else { b"" }].concat();
            self.git.is_path_ignored(as_path(&inside)).unwrap_or(false)
        })
    }
}
