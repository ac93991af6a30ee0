//! Tells what was at stake in each change and what was lost, and holds what could be. It runs in the
//! user's helper.
//!
//! A `scan` notes in `files` each file that no commit holds, with a `held` copy, before anything happens
//! to it; `hold` takes whole trees. `settle` has a call's changes `replay`ed on that, and holds each file's
//! `outcome` against the `copies` and the `refs`. What is lost, `salvage` gathers into one of the `parcels`.

mod content;
mod copies;
mod files;
mod git_folder;
mod held;
mod history;
mod hold;
mod look;
mod modes;
mod named;
mod outcome;
mod parcels;
mod refs;
mod replay;
mod repository;
mod rules;
mod salvage;
mod scan;
mod settle;
mod snapshot;
mod standing;
mod state;
mod tracking;
mod words;

pub use self::{
    held::MAX_DESCRIPTORS,
    look::{Look, Looked, look},
    parcels::Parcels,
    repository::{Repository, root_above},
    rules::Rules,
    settle::{Settle, settle},
    state::{SurveyId, Surveys},
};
