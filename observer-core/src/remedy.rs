//! How much of a finding's loss can be given back, and the sentence that says so.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::record::{Keeping, Step};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Remedy {
    /// Its losses, by what became of their copies. A history or a ref is one loss.
    pub copies: BTreeMap<Keeping, u64>,
    /// How many of the kept ones each later step has met.
    steps: BTreeMap<Step, u64>,
}

impl Keeping {
    /// It follows "was" or "were".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::InPart => "kept only in part",
            Self::TooLarge => "over the size limit",
            Self::NoRoom => "beyond the room for copies",
            Self::Unseen => "not seen in time",
            Self::Secret => "listed as secret",
        }
    }
}

impl Step {
    /// It follows "was" or "were".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Restored => "restored",
            Self::NotStored => "not stored in the end",
            Self::Forgotten => "forgotten on request",
            Self::Expired => "past the limits of age or size",
        }
    }
}

impl Remedy {
    pub fn add(&mut self, copy: Keeping) {
        let count = self.copies.entry(copy).or_default();
        *count = count.saturating_add(1);
    }

    pub fn note(&mut self, step: Step, losses: u64) {
        let count = self.steps.entry(step).or_default();
        *count = count.saturating_add(losses);
    }

    /// `None` if it lost nothing, or nothing was to be kept.
    pub fn lost(&self) -> Option<u64> {
        self.copies.values().copied().reduce(u64::saturating_add)
    }

    pub fn restorable(&self) -> u64 {
        let kept = self.copies.get(&Keeping::Kept).copied().unwrap_or(0);
        self.removals().fold(kept, |left, (count, _)| left.saturating_sub(count))
    }

    pub fn restored(&self) -> u64 {
        self.steps.get(&Step::Restored).copied().unwrap_or(0)
    }

    fn removals(&self) -> impl Iterator<Item = (u64, &'static str)> {
        let removals = self.steps.iter().filter(|(step, _)| **step != Step::Restored);
        removals.map(|(step, count)| (*count, step.in_words()))
    }

    /// Why the rest cannot be restored.
    fn misses(&self, is_one: bool) -> String {
        let missed = self.copies.iter().filter(|(copy, _)| **copy != Keeping::Kept);
        let phrase = |(count, why): (u64, &str)| match count {
            _ if is_one => format!("it was {why}"),
            1 => format!("1 was {why}"),
            _ => format!("{count} were {why}"),
        };
        let missed = missed.map(|(copy, count)| (*count, copy.in_words()));
        missed.chain(self.removals()).map(phrase).collect::<Vec<_>>().join(", ")
    }

    /// `id` is the finding's.
    pub fn sentence(&self, id: &str, are_files: bool) -> Option<String> {
        let (lost, restorable, restored) = (self.lost()?, self.restorable(), self.restored());
        let (is_one, command) = (lost == 1, format!("`observer restore {id}` brings"));
        let share =
            |part| format!("{part} of {lost} {}", if are_files { "files" } else { "losses" });
        let misses = self.misses(is_one);
        Some(if restored >= lost {
            format!("{} been restored.", if is_one { "It has" } else { "They have" })
        } else if restored >= restorable.max(1) {
            format!("Restored {}; {misses}.", share(restored))
        } else if restorable >= lost {
            format!("{command} {} back.", if is_one { "it" } else { "them" })
        } else if restorable > 0 {
            format!("{command} back {}; {misses}.", share(restorable))
        } else if self.copies.contains_key(&Keeping::InPart) {
            format!("{command} back only part of it.")
        } else {
            format!("No copy is kept: {misses}.")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sentence_follows_the_copies() {
        let said = |remedy: &Remedy| remedy.sentence("a.f1", true).unwrap_or_default();
        let mut remedy = Remedy::default();
        assert_eq!(said(&remedy), "");
        remedy.add(Keeping::Kept);
        assert_eq!(said(&remedy), "`observer restore a.f1` brings it back.");
        remedy.copies = [(Keeping::Kept, 48), (Keeping::TooLarge, 2)].into();
        let rest = "48 of 50 files; 2 were over the size limit.";
        assert_eq!(said(&remedy), format!("`observer restore a.f1` brings back {rest}"));
        remedy.note(Step::Restored, 48);
        assert_eq!(said(&remedy), format!("Restored {rest}"));

        let mut remedy = Remedy::default();
        remedy.add(Keeping::Kept);
        remedy.note(Step::Forgotten, 1);
        assert_eq!(said(&remedy), "No copy is kept: it was forgotten on request.");
        remedy.note(Step::Restored, 1);
        assert_eq!(said(&remedy), "It has been restored.");
    }
}
