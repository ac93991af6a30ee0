//! Knows a session's secrets again wherever they come back, without holding any of them.

use std::{collections::VecDeque, ops::Range};

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{token::Key, value::MAX_VALUE};

/// Of each kind, so that a flood of random words pushes out no password.
const MAX_PRINTS: usize = 1024;
/// A print is looked up by the last bytes of its secret, so none is of a shorter one.
const TAIL: usize = 6;
/// A secret of this length is known even where it continues a word, as after `-p` or `%20`.
const UNMISTAKABLE: usize = 12;
const PRINT_BYTES: usize = 13;

#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    /// Its name, its place or its format.
    Context,
    Randomness,
}

/// It tells no more of a secret than its token does, but for its length and 16 bits.
#[derive(Clone, Copy, PartialEq)]
struct Print {
    tail: u16,
    length: u16,
    digest: [u8; 8],
}

#[derive(Clone, Default)]
pub struct Repeats {
    by_tail: HashMap<u16, SmallVec<[Print; 1]>>,
    /// For each kind of evidence, oldest first.
    queues: [VecDeque<Print>; 2],
}

fn tail_of(key: &Key, text: &[u8]) -> u16 {
    let bytes = text.iter().rev().take(TAIL).fold(0, |all, &byte| all << 8 | u64::from(byte));
    let factor = u64::from_le_bytes(*key.first_chunk().unwrap_or(&[0; 8])) | 1;
    let [high, low, ..] = bytes.wrapping_mul(factor).to_be_bytes();
    u16::from_be_bytes([high, low])
}

fn digest_of(key: &Key, text: &[u8]) -> [u8; 8] {
    *blake3::keyed_hash(key, text).as_bytes().first_chunk().unwrap_or(&[0; 8])
}

impl Repeats {
    pub fn is_empty(&self) -> bool {
        self.by_tail.is_empty()
    }

    /// False if it was known, or cannot be.
    pub fn learn(&mut self, key: &Key, secret: &[u8], evidence: Evidence) -> bool {
        let length =
            u16::try_from(secret.len()).ok().filter(|_| (TAIL..=MAX_VALUE).contains(&secret.len()));
        length.is_some_and(|length| {
            self.add(
                Print { tail: tail_of(key, secret), length, digest: digest_of(key, secret) },
                evidence,
            )
        })
    }

    fn add(&mut self, print: Print, evidence: Evidence) -> bool {
        let alike = self.by_tail.entry(print.tail).or_default();
        if alike.contains(&print) {
            return false;
        }
        alike.push(print);
        let queue = &mut self.queues[evidence as usize];
        queue.push_back(print);
        if queue.len() > MAX_PRINTS
            && let Some(oldest) = queue.pop_front()
        {
            self.by_tail.entry(oldest.tail).and_replace_entry_with(|_, mut alike| {
                alike.retain(|own| *own != oldest);
                (!alike.is_empty()).then_some(alike)
            });
        }
        true
    }

    pub fn find(&self, key: &Key, text: &[u8], found: &mut Vec<Range<usize>>) {
        if self.is_empty() {
            return;
        }
        let is_edge = |at: usize| {
            at == 0
                || at == text.len()
                || !(text[at - 1].is_ascii_alphanumeric() && text[at].is_ascii_alphanumeric())
        };
        // Only a text that was made to look like many secrets at once uses this up.
        let mut budget = 64 * text.len() + 8 * MAX_VALUE;
        for end in (TAIL..=text.len()).filter(|&end| is_edge(end)) {
            for print in self.by_tail.get(&tail_of(key, &text[..end])).into_iter().flatten() {
                let length = usize::from(print.length);
                let Some(left) = budget.checked_sub(length.max(64)) else { return };
                budget = left;
                let start = end
                    .checked_sub(length)
                    .filter(|&start| length >= UNMISTAKABLE || is_edge(start));
                found.extend(
                    start
                        .map(|start| start..end)
                        .filter(|range| digest_of(key, &text[range.clone()]) == print.digest),
                );
            }
        }
    }

    pub fn pack(&self, packed: &mut Vec<u8>) {
        for (kind, queue) in (0..).zip(&self.queues) {
            for Print { tail, length, digest } in queue {
                packed.extend(
                    [&[kind][..], &tail.to_le_bytes(), &length.to_le_bytes(), digest].concat(),
                );
            }
        }
    }

    pub fn unpack(packed: &[u8]) -> Self {
        let mut repeats = Self::default();
        for &[kind, tail_0, tail_1, length_0, length_1, digest @ ..] in
            packed.as_chunks::<PRINT_BYTES>().0
        {
            let (tail, length) =
                (u16::from_le_bytes([tail_0, tail_1]), u16::from_le_bytes([length_0, length_1]));
            repeats.add(
                Print { tail, length, digest },
                if kind == 0 { Evidence::Context } else { Evidence::Randomness },
            );
        }
        repeats
    }
}
