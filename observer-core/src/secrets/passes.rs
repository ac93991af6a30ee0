//! The two readings of a text. The first learns its secrets, so that the second can replace each
//! wherever it stands, even before the place that gave it away.

use std::{
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bstr::ByteSlice;

use super::{
    edit::{Edit, SUBSTITUTION},
    flags, formats, named,
    public::{PublicWords, Source},
    random,
    repeats::{Evidence, Repeats},
    shape,
    token::{Key, token},
    value::can_be_secret,
    walk::{Part, Visitor, Walk},
};

/// Of each kind. A text with more has the rest masked, but not remembered.
const MAX_LEARNED_AT_ONCE: usize = 256;

/// What all the threads that mask for one session share. None holds the lock while it reads a text.
pub struct Knowledge {
    pub key: Key,
    pub memory: Mutex<Memory>,
}

#[derive(Default)]
pub struct Memory {
    pub repeats: Arc<Repeats>,
    /// Counts the changes to `repeats`.
    pub revision: u64,
    pub public: PublicWords,
}

impl Knowledge {
    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What `walk` gives in the second reading, or `None` if the first shows nothing to replace.
    pub fn read<T>(&self, walk: impl Fn(&mut Walk) -> T) -> Option<T> {
        let mut first = self.reading(Some(Lessons::default()));
        walk(&mut Walk::new(&mut first));
        let lessons = first.lessons.take().filter(|lessons| lessons.has_any)?;
        drop(first);
        self.learn(&lessons);
        Some(walk(&mut Walk::new(&mut self.reading(None))))
    }

    pub fn repeats_in(&self, text: &[u8]) -> Vec<Edit> {
        let mut found = Vec::new();
        let repeats = self.memory().repeats.clone();
        repeats.find(&self.key, text, &mut found);
        self.edits(text, found)
    }

    fn reading(&self, lessons: Option<Lessons>) -> Reading<'_> {
        Reading { knowledge: self, repeats: self.memory().repeats.clone(), lessons }
    }

    fn learn(&self, lessons: &Lessons) {
        let memory = &mut *self.memory();
        let learn = |memory: &mut Memory, secrets: &[Vec<u8>], evidence| {
            for secret in secrets.iter().filter(|secret| !memory.public.has(secret)) {
                let is_new = Arc::make_mut(&mut memory.repeats).learn(&self.key, secret, evidence);
                memory.revision += u64::from(is_new);
            }
        };
        learn(memory, &lessons.told, Evidence::Context);
        // In `rm NAME && echo NAME`, both are the file.
        lessons.file_names.iter().for_each(|name| memory.public.add(Source::Call, name));
        learn(memory, &lessons.random, Evidence::Randomness);
    }

    /// Ranges that overlap get one token.
    fn edits(&self, text: &[u8], mut ranges: Vec<Range<usize>>) -> Vec<Edit> {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        let edit = |range: Range<usize>| Edit {
            token: Some(token(&self.key, &text[range.clone()])),
            range,
        };
        ranges.into_iter().map(edit).collect()
    }
}

#[derive(Default)]
struct Lessons {
    has_any: bool,
    told: Vec<Vec<u8>>,
    random: Vec<Vec<u8>>,
    file_names: Vec<Vec<u8>>,
}

struct Reading<'a> {
    knowledge: &'a Knowledge,
    repeats: Arc<Repeats>,
    /// Only the first reading has them.
    lessons: Option<Lessons>,
}

fn told_in(text: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    // Too short for a name and a value.
    if text.len() >= 6 {
        named::find(text, &mut found);
        flags::find(text, &mut found);
        formats::find(text, &mut found);
    }
    found
}

/// All of it but the commands that it substitutes.
fn whole(text: &[u8]) -> Vec<Range<usize>> {
    let parts = text.split_str(&[SUBSTITUTION]).scan(0, |at, part| {
        *at += part.len() + 1;
        Some(*at - part.len() - 1..*at - 1)
    });
    parts.collect()
}

impl Visitor for Reading<'_> {
    fn visit(&mut self, text: &[u8], part: Part) -> Vec<Edit> {
        let (mut random, mut replaced) = (Vec::new(), Vec::new());
        let told = match part {
            Part::Secret if can_be_secret(text) => whole(text),
            Part::Text | Part::Secret => {
                random::find(text, &mut random);
                told_in(text)
            }
            Part::Content if self.lessons.is_some() => told_in(text),
            // A download may be named after its URL.
            Part::FileName if text.contains(&b'?') => told_in(text),
            Part::Content | Part::FileName => Vec::new(),
        };
        match part {
            Part::Content => replaced = whole(text),
            // It is masked just as the kernel's path will be.
            Part::FileName => self.repeats.find(&self.knowledge.key, text, &mut replaced),
            Part::Text | Part::Secret => {
                self.repeats.find(&self.knowledge.key, text, &mut replaced);
                let is_public = |range: &Range<usize>| {
                    let word = &text[range.clone()];
                    shape::is_distinctive(word) && self.knowledge.memory().public.has(word)
                };
                replaced
                    .extend(told.iter().chain(&random).filter(|range| !is_public(range)).cloned());
            }
        }
        let Some(lessons) = &mut self.lessons else { return self.knowledge.edits(text, replaced) };
        lessons.has_any |= !replaced.is_empty() || !told.is_empty();
        for (lesson, ranges) in [(&mut lessons.told, told), (&mut lessons.random, random)] {
            let secrets = ranges
                .into_iter()
                .map(|range| &text[range])
                .filter(|secret| shape::is_distinctive(secret));
            lesson.extend(secrets.take(MAX_LEARNED_AT_ONCE - lesson.len()).map(Vec::from));
        }
        if part == Part::FileName
            && (16..=4096).contains(&text.len())
            && lessons.file_names.len() < MAX_LEARNED_AT_ONCE
        {
            lessons.file_names.push(text.into());
        }
        Vec::new()
    }

    fn is_command(&self, text: &[u8]) -> bool {
        self.knowledge.memory().public.has_whole(&command_print(text))
    }
}

/// Stands among the public words for a call's whole text.
pub fn command_print(text: &[u8]) -> [u8; 32] {
    *blake3::hash(text).as_bytes()
}
