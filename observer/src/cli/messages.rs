//! What the observer says on standard error.

use std::io::{self, Write};

use observer_core::hint::hints;

/// Prints the observer's own log, and no library's.
pub struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("observer")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            say(record.args());
        }
    }

    fn flush(&self) {}
}

/// Unlike `eprintln!`, it does not panic when the terminal is gone.
pub fn say(message: impl std::fmt::Display) {
    writeln!(io::stderr(), "observer: {message}").ok();
}

/// Prints an error on one line, and each of its hints on another.
pub fn complain(error: &anyhow::Error) {
    say(format_args!("{error:#}"));
    for hint in hints(error) {
        writeln!(io::stderr(), "hint: {hint}").ok();
    }
}
