//! What it takes to put a loss back. This is kept beside a session, and never among its records.

use serde::{Deserialize, Serialize};

use crate::{name::Name, record::Keeping};

/// One file, folder or ref.
#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    /// The effect that destroyed it, or the folder or the history that it was part of.
    pub effect: u64,
    /// For a ref, the folder of its repository.
    pub path: Name,
    pub source: Source,
    pub attributes: Option<Attributes>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Source {
    Folder,
    /// Its content is kept with it.
    File {
        size: u64,
    },
    /// Its target is kept with it, as content.
    Link {
        size: u64,
    },
    Commit(Committed),
    /// This commit has the files of the repository at `path`, also those that have no item.
    WorkTree(String),
    /// `holder` is a branch's name, `stash` or `reflog`.
    Ref {
        holder: Name,
        commit: String,
    },
    Missed(Keeping),
}

/// The commit of the repository in `root` has the content at `path`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Committed {
    pub root: Name,
    pub commit: String,
    pub path: Name,
    /// The file was known to be just as the commit has it, whatever git would convert.
    pub is_verbatim: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Attributes {
    pub mode: u32,
    pub group: Option<u32>,
    /// Seconds and nanoseconds.
    pub modified: Option<(i64, i64)>,
    /// The device and the inode of a file with several names.
    pub shared: Option<(u64, u64)>,
}

impl Item {
    /// Of the content that is kept with it.
    pub fn size(&self) -> u64 {
        match self.source {
            Source::File { size } | Source::Link { size } => size,
            _ => 0,
        }
    }

    pub fn keeping(&self) -> Keeping {
        if let Source::Missed(why) = self.source { why } else { Keeping::Kept }
    }
}
