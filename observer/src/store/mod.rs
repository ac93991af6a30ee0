//! Keeps each session's records in SQLite, in compressed batches. `docs/store.md` has the format.

pub mod archive;
mod batch;
mod database;
mod id;
mod index;
mod migration;
mod prune;
mod read;
mod records;
mod schema;
mod verify;
mod write;

pub use self::{
    batch::{Unsaved, first_link},
    database::{FILE, SYSTEM_FOLDER, Store, default_folder},
    id::{could_be_id, new_id},
    index::IndexRows,
    prune::Retention,
    read::{Listing, Packed, Selection},
    records::{Batches, Span, read_records},
    verify::first_flaw,
    write::{Commit, Owner, is_busy},
};
