//! Tells, without reading a file, how the repository that it is in stands to it.

use std::{fs::Metadata, os::unix::fs::MetadataExt};

use git2::Oid;
use hashbrown::HashSet;
use observer_core::{name::Name, path};

use super::repository::Repository;

/// Git's own record of which files are as they were committed.
struct Index {
    entries: git2::Index,
    staged: HashSet<Vec<u8>>,
    written: (i64, i64),
}

pub struct Tracking {
    pub repository: Repository,
    pub head: Option<Oid>,
    index: Option<Index>,
}

impl Index {
    /// `None` for one that libgit2 cannot read, such as a sparse one. Files are then compared by content.
    fn read(repository: &Repository, head: Option<Oid>) -> Option<Self> {
        let (git, entries) = (&repository.git, repository.git.index().ok()?);
        let tree = head.and_then(|head| git.find_commit(head).ok()?.tree().ok());
        let staged = git.diff_tree_to_index(tree.as_ref(), Some(&entries), None).ok()?;
        let staged =
            staged.deltas().filter_map(|delta| Some(delta.new_file().path_bytes()?.to_vec()));
        let written =
            entries.path()?.metadata().map_or((0, 0), |own| (own.mtime(), own.mtime_nsec()));
        Some(Self { staged: staged.collect(), entries, written })
    }

    fn vouches_for(&self, inside: &[u8], metadata: &Metadata) -> bool {
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        self.entries.get_path(Name::from(inside).as_path(), 0).is_some_and(|entry| {
            (i64::from(entry.mtime.seconds()), i64::from(entry.mtime.nanoseconds())) == modified
                && u64::from(entry.file_size) == metadata.len() & u64::from(u32::MAX)
                // A change within the moment in which the index was written would not show.
                && modified < self.written
                && !self.staged.contains(inside)
        })
    }
}

impl Tracking {
    /// For a few files, which are quicker to read than the index is.
    pub fn of_commit(root: &Name) -> Option<Self> {
        let repository = Repository::open(root).ok()?;
        Some(Self { head: repository.head(), repository, index: None })
    }

    /// It fails with a phrase for a person.
    pub fn with_index(root: &Name) -> Result<Self, String> {
        let repository = Repository::open(root)
            .map_err(|error| format!("its repository cannot be read: {}", error.message()))?;
        let head = repository.head();
        if head.is_some_and(|head| !repository.has_commit(head)) {
            return Err("its latest commit cannot be read".into());
        }
        Ok(Self { index: Index::read(&repository, head), repository, head })
    }

    /// What the latest commit has there, and whether that is a folder.
    pub fn entry(&self, path: &[u8]) -> Option<(Oid, bool)> {
        self.repository.entry(self.head?, path)
    }

    pub fn vouches_for(&self, path: &[u8], metadata: &Metadata) -> bool {
        let inside = path::below(&self.repository.root, path).zip(self.index.as_ref());
        inside.is_some_and(|(inside, index)| index.vouches_for(inside, metadata))
    }
}
