//! `tail --ui`: the followed sessions as an outline, with the `why` of the selected line.

mod board;
mod cursor;
mod detail;
mod draw;
mod fit;
mod input;
mod key;
mod label;
mod outline;
mod run;
mod screen;
mod session;

pub use self::run::{MOST_CALLS, run};
