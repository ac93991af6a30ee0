//! What a helper can be asked, and how it finds each answer.

use std::{
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use observer_core::{
    kept::Item,
    name::Name,
    path,
    policy::PolicyFile,
    record::{Links, Surveyed},
};
use serde::{Deserialize, Serialize};

use super::{
    links,
    stakes::{self, Look, Parcels, Settle, SurveyId, Surveys},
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
    /// Answered with [`Settled`].
    Settle {
        survey: SurveyId,
        rules: String,
        settle: Settle,
    },
    /// Answered with the content of those items, and not with a line.
    Fetch {
        parcel: u64,
        items: Vec<usize>,
    },
    ReleaseParcel(u64),
    /// Lets go of what the call with that id named.
    ReleaseCall(SurveyId, String),
    Close(SurveyId),
}

/// With the id and the items of a parcel, if anything was lost.
pub type Settled = (Surveyed, Option<(u64, Vec<Item>)>);

/// All that a helper remembers.
#[derive(Default)]
pub struct Memory {
    surveys: Surveys,
    parcels: Parcels,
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

fn reply(out: &mut impl Write, answer: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, answer)?;
    out.write_all(b"\n")
}

impl Question {
    pub(super) fn answer(self, memory: &Memory, out: &mut impl Write) -> io::Result<()> {
        let Memory { surveys, parcels } = memory;
        match self {
            Self::Entries(paths) => reply(out, &paths.iter().map(DirEntry::at).collect::<Vec<_>>()),
            Self::RealPaths(paths) => {
                reply(out, &paths.iter().map(links::real).collect::<Vec<_>>())
            }
            Self::Links(paths) => reply(out, &Vec::from_iter(links::on_the_way_to(&paths))),
            Self::Policy(file) => reply(out, &PolicyState::of(&file)),
            Self::Look { survey, rules, look } => {
                reply(out, &stakes::look(&surveys.get(survey), rules, look))
            }
            Self::Settle { survey, rules, settle } => {
                let (surveyed, pieces) = stakes::settle(&surveys.get(survey), &rules, settle);
                let settled: Settled = (surveyed, parcels.add(pieces));
                reply(out, &settled)
            }
            Self::Fetch { parcel, items } => parcels.send(parcel, &items, out),
            Self::ReleaseParcel(parcel) => {
                parcels.release(parcel);
                reply(out, &())
            }
            Self::ReleaseCall(survey, call) => {
                surveys.get(survey).release(&call);
                reply(out, &())
            }
            Self::Close(survey) => {
                surveys.close(survey);
                reply(out, &())
            }
        }
    }
}
