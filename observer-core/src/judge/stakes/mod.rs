//! The judge's side of the survey: which effects it asks about, and the answers that it has.

mod change;
mod questions;

pub use self::{
    change::{doer, of_own_file},
    questions::Questions,
};
