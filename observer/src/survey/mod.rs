//! Facts about a user's files, which are touched only with that user's rights.
//!
//! The `spawner` is the one process that may change user. It starts a `worker` for each user, and the
//! daemon puts each `question` to that through a `helper`.

mod helper;
mod links;
mod parcel;
mod question;
pub mod spawner;
mod stakes;
mod surveyor;
pub mod worker;

pub use self::{
    helper::Helper,
    parcel::Parcel,
    question::{PolicyState, Stamp},
    spawner::Spawner,
    stakes::{Repository, Settle, root_above},
    surveyor::Surveyor,
};
