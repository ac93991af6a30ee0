//! The first step: from an `ObservedEffect` to an `AttributedEffect`, which says whose it is.

mod observed;
mod serving;
mod step;
mod targets;
mod unannounced;

pub use self::{
    observed::{ObservedEffect, missing_fact, observe},
    step::Attributor,
};
