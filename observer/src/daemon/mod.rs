//! Merges what the kernel saw and what agents said into one order for each session.
//!
//! One thread reads the ring and the socket, decides whom to believe, and replies. It never parses a
//! command, judges or writes: each session has a `writer` thread for that.

mod adopt;
mod asking;
mod backlog;
mod checkpoint;
mod connection;
mod draft;
mod facts;
#[cfg(any(test, fuzzing))]
mod fake_tracer;
mod giving;
mod greeting;
mod handle;
mod herald;
mod hooks;
mod ids;
mod inbox;
mod inheritance;
mod journal;
mod keeper;
mod key_file;
mod labels;
mod lines;
mod listener;
mod orphans;
mod peer;
mod policies;
mod policy_edits;
mod policy_files;
mod power_cut;
mod pump;
mod reads;
mod reports;
mod requests;
mod resume;
mod roster;
mod salvage;
mod server;
mod session;
mod sessions;
mod shared_store;
mod shelving;
mod socket;
mod syncer;
mod system_journal;
mod tampering;
mod telemetry;
mod tickets;
mod tracer;
mod triage;
pub mod trial;
mod trust;
mod upkeep;
mod volume;
mod writer;

#[cfg(any(test, fuzzing))]
pub use self::fake_tracer::FakeTracer;
pub use self::{
    handle::{Daemon, Settings},
    listener::serve,
    peer::Peer,
    pump::pump,
    socket::Socket,
    telemetry::serve_telemetry,
    upkeep::keep_store,
};
