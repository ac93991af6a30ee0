//! Records in, findings out. Nothing here does I/O, reads a clock or knows an agent's name:
//! `clippy.toml` and the list of dependencies hold it to that. Nothing here is an API.

#![expect(
    clippy::missing_errors_doc,
    clippy::must_use_candidate,
    clippy::return_self_not_must_use,
    reason = "the crate is not published"
)]

pub mod changes;
mod deeds;
pub mod finding;
pub mod hint;
pub mod judge;
pub mod kept;
pub mod name;
pub mod notice;
pub mod path;
pub mod policy;
pub mod protocol;
pub mod record;
pub mod remedy;
pub mod secrets;
pub mod shell;
pub mod standing;
pub mod stored;
pub mod summary;
pub mod tally;
#[cfg(test)]
mod test_policy;
pub mod verdict;
pub mod words;
