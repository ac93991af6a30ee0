//! Writes a session out, or all those of a period. A first pass over a session's records gives the answer, which comes first in every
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
mod period;
mod review;
mod selection;
mod spool;

pub use self::{
    compare::first_altered_line, format::Format, job::Job, period::Period, selection::Filters,
};
