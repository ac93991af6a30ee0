//! Writes a session out. A first pass over its records gives the answer, which comes first in every
//! format; a second streams the effects, so that they need not be kept.

mod compare;
mod excerpt;
mod format;
mod html;
mod job;
mod jsonl;
mod markdown;
mod ocsf;
mod otlp;
mod perfetto;
mod selection;
mod spool;

pub use self::{compare::first_altered_line, format::Format, job::Job, selection::Filters};
