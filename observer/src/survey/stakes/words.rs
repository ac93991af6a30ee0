//! A sample of the words that a change adds, by which it is known again after an edit or a formatter's run.

use std::{hash::BuildHasher, sync::LazyLock};

use hashbrown::{DefaultHashBuilder, HashMap};

const SAMPLE: usize = 96;

static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);

/// How often each word occurs, by its hash.
#[derive(Default)]
pub struct Words(HashMap<u32, u32>);

#[derive(Clone)]
pub struct Sample {
    /// A word, and how often a text must have it to have this occurrence.
    occurrences: Vec<(u32, u32)>,
    /// How many words the change adds.
    pub total: usize,
}

impl Words {
    #[expect(clippy::cast_possible_truncation, reason = "part of a hash is a hash")]
    pub fn of(text: &[u8]) -> Self {
        let mut counts = HashMap::new();
        let words = text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
        for word in words.filter(|word| !word.is_empty()) {
            *counts.entry(HASHER.hash_one(word) as u32).or_default() += 1;
        }
        Self(counts)
    }

    fn count(&self, word: u32) -> u32 {
        self.0.get(&word).copied().unwrap_or(0)
    }
}

impl Sample {
    pub fn of(text: &Words, base: &Words) -> Self {
        let added = || {
            text.0.iter().flat_map(|(&word, &count)| {
                (base.count(word) + 1..=count).map(move |nth| (word, nth))
            })
        };
        let total = added().count();
        Self { occurrences: added().step_by(total.div_ceil(SAMPLE).max(1)).collect(), total }
    }

    /// How many hundredths of it the text has. `None` if the change adds no word.
    pub fn percent_in(&self, text: &Words) -> Option<usize> {
        (100 * self.left_in(text).occurrences.len()).checked_div(self.occurrences.len())
    }

    /// A patch has each added word, but not the occurrences before it.
    pub fn is_in_patch(&self, patch: &Words) -> bool {
        !self.occurrences.is_empty()
            && self.occurrences.iter().all(|(word, _)| patch.count(*word) > 0)
    }

    pub fn left_in(&self, text: &Words) -> Self {
        let mut occurrences = self.occurrences.clone();
        occurrences.retain(|(word, nth)| text.count(*word) >= *nth);
        let total =
            (self.total * occurrences.len()).checked_div(self.occurrences.len()).unwrap_or(0);
        Self { occurrences, total }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_known_by_its_words_whatever_its_layout() {
        let words = |text: &str| Words::of(text.as_bytes());
        let base = "fn a() { one(two) }";
        let change = Sample::of(&words("fn a() { one(two); three('two') }"), &words(base));
        assert_eq!(change.total, 2);
        assert_eq!(
            change.percent_in(&words("fn a()\n{\n\tone(two);\n\tthree(\"two\")\n}")),
            Some(100)
        );
        assert_eq!(change.percent_in(&words("fn a() { one(two); three() }")), Some(50));
        assert_eq!(change.percent_in(&words(base)), Some(0));
        assert!(change.is_in_patch(&words("+ three('two')")));
        assert_eq!(Sample::of(&words("fn a() {}"), &words(base)).percent_in(&words(base)), None);
    }
}
