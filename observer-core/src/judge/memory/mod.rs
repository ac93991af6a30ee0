//! What the judge remembers of a session, apart from its processes.

mod agents;
mod barred;
mod call;
mod calls;
mod hosts;
mod ledger;
mod modes;
mod name_tree;
mod refusals;

pub use self::{
    agents::Agents,
    call::{Owner, TrackedCall},
    calls::Calls,
    hosts::Hosts,
    ledger::{Age, Ledger, Writer},
    modes::Modes,
    refusals::Refusals,
};
