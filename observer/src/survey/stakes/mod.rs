//! Tells what was at stake in each change, and what was lost. It runs in the user's helper.
//!
//! A `scan` notes in `files` each file that no commit holds, before anything happens to it. `settle`
//! replays a call's changes on that, and holds the result against the disk, the `copies` and the `refs`.

mod content;
mod copies;
mod files;
mod git_folder;
mod history;
mod look;
mod refs;
mod repository;
mod rules;
mod scan;
mod settle;
mod standing;
mod state;
mod words;

pub use self::{
    look::{Look, Looked, look},
    rules::Rules,
    settle::settle,
    state::{SurveyId, Surveys},
};
