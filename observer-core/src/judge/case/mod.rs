//! An effect in its circumstances, and how the policy's rules are held against it. The first step
//! makes it, and the second rules on it.

mod attributed;
mod index;
mod rules;
mod target;
mod view;

pub use self::{
    attributed::{AttributedEffect, CallState, Connection, StdinCall},
    index::{Index, Shortlist, Table},
    rules::{
        first_rule, first_rule_that, is_user_of, nearest_rule, protection, runs_later, scope,
        secret,
    },
    target::Target,
    view::Case,
};
