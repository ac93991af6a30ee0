//! Merges what the kernel saw and what agents said into one order for each session.
//!
//! One thread reads the ring and the socket, decides whom to believe, and replies. It never parses a
//! command, judges or writes: each session has a `writer` thread for that.

mod adopt;
mod backlog;
mod checkpoint;
mod connection;
mod draft;
mod facts;
mod greeting;
mod hooks;
mod journal;
mod labels;
mod lines;
mod listener;
mod peer;
mod policies;
mod pump;
mod reports;
mod requests;
mod resume;
mod roster;
mod server;
mod session;
mod sessions;
mod shared_store;
mod telemetry;
mod tickets;
mod tracer;
pub mod trial;
mod trust;
mod volume;
mod writer;

pub use self::{
    listener::{listen, serve},
    peer::Peer,
    pump::pump,
    server::{Daemon, Settings},
    telemetry::serve_telemetry,
};
