//! Records in, verdicts out. A pure function: no I/O, no clock, and no name of any agent or tool.
//!
//! `pipeline` leads each effect through three steps: `attribute` (whose it is), `decide` (the
//! verdict table) and `group` (findings). A step that lacks one of the `facts` says so, and the
//! effect stays in `waiting` until it comes. The steps draw on `session`, which holds the `memory`,
//! the `process` tree and each call's `text`; `case` is what passes from the first to the second.

mod attribute;
mod carry;
mod case;
mod decide;
mod facts;
mod group;
mod memory;
mod outbox;
mod pipeline;
mod process;
mod reads;
mod session;
mod stakes;
#[cfg(test)]
mod tests;
mod text;
mod waiting;

pub use self::{
    pipeline::{Judge, RefusalNews},
    process::Launchers,
    reads::landmarks,
    session::Prepared,
    text::{Foresight, folders_by_flag, foresee, read_command, unquote},
};
