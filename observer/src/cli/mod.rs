//! The commands, their flags, their exit codes, and the hints that name those flags.

mod accept;
mod arguments;
mod commands;
mod daemon;
mod doctor;
mod exit;
mod export;
mod hints;
mod history;
mod hook;
mod install;
mod manual;
mod messages;
mod pipe;
mod read;
mod recorders;
mod recording;
#[cfg(test)]
mod reference;
mod resolve;
mod restore;
mod run;
mod signals;
mod status;
mod tail;
mod unwatched;
mod upkeep;

pub use self::commands::main;
