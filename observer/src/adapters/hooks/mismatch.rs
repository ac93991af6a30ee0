//! An agent did not behave as its adapter assumes. The hook reports that as a gap.

use observer_core::record::Doubt;

const MAX_QUOTED: usize = 48;

/// An assumption that failed.
#[derive(Debug)]
pub struct Mismatch {
    pub doubt: Doubt,
    pub detail: String,
}

impl Mismatch {
    pub fn of_calls(detail: impl Into<String>) -> Self {
        Self { doubt: Doubt::Calls, detail: detail.into() }
    }

    pub fn of_decisions(detail: impl Into<String>) -> Self {
        Self { doubt: Doubt::Decisions, detail: detail.into() }
    }

    /// The later of two failures is often a consequence of the earlier.
    #[must_use]
    pub fn and(self, later: &Self) -> Self {
        Self { doubt: self.doubt.max(later.doubt), ..self }
    }
}

/// One of the agent's own words, for a message.
pub fn quoted(word: &str) -> String {
    format!("`{}`", &word[..word.floor_char_boundary(MAX_QUOTED)])
}

pub fn unknown_answer(place: &str, answer: &str, source: &str) -> Mismatch {
    let (answer, source) = (quoted(answer), quoted(source));
    Mismatch::of_decisions(format!("{place} has the unknown decision {answer} by {source}"))
}
