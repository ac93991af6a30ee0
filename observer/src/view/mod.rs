//! Shows sessions: as text, live, and as exports. It does not know how a verdict is reached.
//!
//! A `source` has the records, the `reader` turns them into a `report`, and the rest present that.

pub mod changes;
pub mod export;
pub mod filter;
pub mod findings;
mod generalise;
pub mod json;
mod ocsf;
mod otlp;
pub mod reader;
pub mod report;
pub mod source;
pub mod subject;
mod suggestion;
pub mod tail;
pub mod text;
pub mod words;
