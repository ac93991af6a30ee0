//! Shows sessions: as text, live, and as exports. It does not know how a verdict is reached.

pub mod export;
pub mod replay;
pub mod report;
pub mod source;
pub mod tail;
