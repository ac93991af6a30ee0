//! What is known about places, programs and agents, as data. The keys are documented in
//! `docs/policy.md`, and stored with each session.

mod arguments;
mod changes;
mod clue;
mod flaw;
mod host;
mod landmark;
mod load;
mod pattern;
mod program;
mod rule;
mod tables;

pub use self::{
    arguments::Arguments,
    changes::Change,
    clue::Clue,
    host::Host,
    landmark::{Landmark, Spelling},
    load::PolicyFile,
    pattern::{Pattern, Scope},
    program::{Expression, Helper, Launcher, Program, Role, is_listed, matches_name},
    rule::Rule,
    tables::{Policy, Require},
};

#[cfg(test)]
mod tests;
