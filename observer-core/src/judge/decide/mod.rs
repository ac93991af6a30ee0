//! The second step: from an `AttributedEffect` to its verdict, or to the fact that the verdict lacks.

mod describe;
mod losses;
mod modes;
mod naming;
mod nearest;
mod ruling;
mod step;
mod table;

pub use self::step::{Decided, Decider, facts_in, is_plumbing};
