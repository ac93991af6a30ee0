//! What a helper can be asked, and how it finds each answer.

use std::{os::unix::fs::MetadataExt, path::PathBuf};

use observer_core::{changes::Changes, name::Name, path, policy::PolicyFile, record::Links};
use serde::{Deserialize, Serialize};
use serde_json::to_vec;

use super::{
    links,
    stakes::{self, Look, SurveyId, Surveys},
};
use crate::system::{dir_entry::DirEntry, policy_file};

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Answered with a `DirEntry` for each.
    Entries(Vec<Name>),
    /// Answered with the real path of each.
    RealPaths(Vec<Name>),
    /// Answered with the `Links` on the way to them.
    Links(Vec<Name>),
    /// Answered with a [`PolicyState`].
    Policy(PathBuf),
    /// Answered with `Looked`.
    Look {
        survey: SurveyId,
        rules: String,
        look: Look,
    },
    /// Answered with `Surveyed`.
    Settle {
        survey: SurveyId,
        rules: String,
        changes: Changes,
    },
    Close(SurveyId),
}

/// A file's inode, and the time of its last change.
pub type Stamp = (u64, i64, i64);

/// How a policy file stands.
#[derive(Serialize, Deserialize)]
pub struct PolicyState {
    pub stamp: Option<Stamp>,
    pub file: Result<Option<PolicyFile>, String>,
    /// The names by which it can be changed or replaced: its own, and the links and folders on the way.
    pub places: Vec<Name>,
    pub has_hard_links: bool,
}

impl PolicyState {
    pub fn of(file: &std::path::Path) -> Self {
        let (name, metadata) = (Name::of(file), file.metadata().ok());
        // Where a link dangles, the link itself is what has changed.
        let metadata = metadata.or_else(|| file.symlink_metadata().ok());
        let mut links = Links::new();
        let real = links::follow(&name, &mut links);
        let places = links.keys().chain([&real]).flat_map(|place| path::ancestors(place));
        Self {
            stamp: metadata.as_ref().map(|own| (own.ino(), own.ctime(), own.ctime_nsec())),
            file: policy_file::if_any(file).map_err(|error| format!("{error:#}")),
            places: places.map(Name::from).collect(),
            has_hard_links: metadata.is_some_and(|own| own.nlink() > 1),
        }
    }
}

impl Question {
    pub(super) fn answer(self, surveys: &Surveys) -> serde_json::Result<Vec<u8>> {
        match self {
            Self::Entries(paths) => to_vec(&paths.iter().map(DirEntry::at).collect::<Vec<_>>()),
            Self::RealPaths(paths) => to_vec(&paths.iter().map(links::real).collect::<Vec<_>>()),
            Self::Links(paths) => {
                let mut links = Links::new();
                for path in &paths {
                    links::follow(path, &mut links);
                }
                to_vec(&links.into_iter().collect::<Vec<_>>())
            }
            Self::Policy(file) => to_vec(&PolicyState::of(&file)),
            Self::Look { survey, rules, look } => {
                to_vec(&stakes::look(&surveys.get(survey), rules, look))
            }
            Self::Settle { survey, rules, changes } => {
                to_vec(&stakes::settle(&surveys.get(survey), &rules, changes))
            }
            Self::Close(survey) => {
                surveys.close(survey);
                to_vec(&())
            }
        }
    }
}
