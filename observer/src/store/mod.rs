//! Keeps each session's records in SQLite, in compressed batches. `docs/store.md` has the format.

pub mod archive;
mod batch;
mod bundle;
mod change_rows;
mod create;
mod damage;
mod database;
mod files;
mod finding_rows;
mod id;
mod index;
mod lost_commits;
mod migration;
mod old_keys;
mod prune;
mod read;
mod recorders;
mod records;
mod retention;
mod schema;
mod shelf;
mod sweep;
mod verify;
mod watches;
mod write;

pub use self::{
    batch::{Unsaved, first_link},
    bundle::{BundleWriter, Entry, manifest},
    change_rows::{Change, What, concerns},
    damage::{is_busy, is_damage},
    database::{Meddling, SYSTEM_FOLDER, Store, default_folder},
    files::{FILE, Files, sync_log},
    finding_rows::{FindingFilter, FindingRow},
    id::{could_be_id, new_id},
    index::{Answer, IndexRows, Query},
    read::{Listing, Packed, Selection},
    records::{Batches, Span, read_records},
    retention::Retention,
    shelf::{BundleName, Draft, Shelf},
    sweep::Arrival,
    verify::first_flaw,
    watches::Downtime,
    write::{Commit, EVERYONE, Owner},
};
