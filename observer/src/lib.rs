//! Shows what an AI agent really did, and flags what no approval explains.
//! `docs/architecture.md` is the map of these modules. Nothing here is an API.

mod adapters;
mod cli;
mod client;
mod daemon;
#[cfg(any(fuzzing, test))]
mod fake_machine;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod restore;
mod sensor;
mod store;
mod survey;
mod system;
#[cfg(test)]
mod tests;
mod view;

#[doc(hidden)]
#[must_use]
pub fn main() -> std::process::ExitCode {
    cli::main()
}
