//! The objects of JSON Lines output. Their fields are a promise, and their comments here become the
//! descriptions in `docs/export.schema.json`.

mod effect;
mod id;
mod line;
mod listed;
mod names;
mod session;
mod writer;

pub use self::{
    effect::Finding,
    line::Line,
    listed::{ListedChange, ListedFinding},
    session::{Call, Listing, Session},
    writer::{write, write_line},
};
