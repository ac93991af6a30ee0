//! Shows what an AI agent really did, and flags what no approval explains.
//! `docs/architecture.md` is the map of these modules. Nothing here is an API.

mod agents;
mod archive;
mod caller;
mod cli;
mod clock;
mod export;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod intake;
mod judge;
mod name;
mod path;
mod policy;
mod process;
mod readiness;
mod record;
mod recorder;
mod replay;
mod report;
mod secrets;
mod sensor;
mod shell;
mod source;
mod store;
mod tail;

#[doc(hidden)]
#[must_use]
pub fn main() -> std::process::ExitCode {
    cli::main()
}
