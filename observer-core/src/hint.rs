//! An error says what is wrong. A hint says what to do about it, and is printed on a line of its own.

use std::{error::Error, fmt};

#[derive(Debug)]
struct Hinted {
    error: anyhow::Error,
    hint: String,
}

impl fmt::Display for Hinted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.error)
    }
}

impl Error for Hinted {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.source()
    }
}

pub trait Hint: Sized {
    /// Adds a sentence of advice to an error. The message stays as it is.
    fn hint(self, hint: impl Into<String>) -> Self;
}

impl Hint for anyhow::Error {
    fn hint(self, hint: impl Into<String>) -> Self {
        let hint = hint.into();
        // The new error takes the old one's place in the chain, so it takes over its hint too.
        let hint = match self.chain().next().and_then(<dyn Error>::downcast_ref::<Hinted>) {
            Some(earlier) => format!("{}\n{hint}", earlier.hint),
            None => hint,
        };
        Self::new(Hinted { error: self, hint })
    }
}

impl<T> Hint for anyhow::Result<T> {
    fn hint(self, hint: impl Into<String>) -> Self {
        self.map_err(|error| error.hint(hint))
    }
}

/// The hints of an error and of its causes.
pub fn hints(error: &anyhow::Error) -> impl Iterator<Item = &str> {
    let hinted = error.chain().filter_map(<dyn Error>::downcast_ref::<Hinted>);
    hinted.flat_map(|hinted| hinted.hint.lines())
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn hints_stay_out_of_the_message_and_survive_context() {
        let error = anyhow!("no room").hint("Free some.").hint("Or prune.");
        let error = error.context("cannot write").hint("Try again.");
        assert_eq!(format!("{error:#}"), "cannot write: no room");
        assert_eq!(hints(&error).collect::<Vec<_>>(), ["Try again.", "Free some.", "Or prune."]);
    }
}
