//! The second step: from an `AttributedEffect` to its verdict, or to the fact that the verdict lacks.

mod describe;
mod lasting;
mod later;
mod losses;
mod modes;
mod naming;
mod nearest;
mod permissions;
mod ruling;
mod secrets;
mod step;
mod table;

pub use self::step::{Decided, Decider, facts_in, is_plumbing};
