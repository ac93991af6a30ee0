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
mod prompt;
mod run;
mod screen;
mod search;
mod session;

pub use self::{
    prompt::Deed,
    run::{MOST_CALLS, run},
};
