//! Changes to a text, and how those to a word are carried back through its quoting.

use std::{cmp::Reverse, ops::Range};

use super::token::Token;

/// Stands in a word for the `$` of a variable.
pub const VARIABLE: u8 = 1;
/// Stands in a word for a whole `$(…)`. No edit covers it, since the commands in it run.
pub const SUBSTITUTION: u8 = 2;

pub struct Edit {
    pub range: Range<usize>,
    /// Without one the range is only removed.
    pub token: Option<Token>,
}

impl Edit {
    pub fn shifted(self, by: usize) -> Self {
        Self { range: self.range.start + by..self.range.end + by, ..self }
    }
}

/// Sorts them, and leaves of each only what no earlier one covers.
pub fn untangle(edits: &mut Vec<Edit>) {
    edits.sort_by_key(|edit| (edit.range.start, Reverse(edit.range.end)));
    let mut done = 0;
    edits.retain_mut(|edit| {
        if edit.range.start < done {
            *edit = Edit { range: done..edit.range.end, token: None };
        }
        done = done.max(edit.range.end);
        !edit.range.is_empty()
    });
}

pub fn apply(text: &[u8], mut edits: Vec<Edit>) -> Vec<u8> {
    untangle(&mut edits);
    let (mut edited, mut done) = (Vec::new(), 0);
    for Edit { range, token } in edits {
        edited.extend_from_slice(&text[done..range.start]);
        edited.extend(token.iter().flatten());
        done = range.end;
    }
    edited.extend_from_slice(&text[done..]);
    edited
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Bare,
    Single,
    Double,
    /// `$'…'`
    Dollar,
    Document,
}

/// A shell word without its quoting, which knows where in the source each of its bytes stood.
#[derive(Default)]
pub struct SourceWord {
    pub text: Vec<u8>,
    pieces: Vec<Piece>,
}

/// Bytes that stand in the source as they are, or one byte that is written as several.
struct Piece {
    text: Range<usize>,
    source: Range<usize>,
    quoting: Quoting,
}

impl SourceWord {
    pub fn push(&mut self, byte: u8, source: Range<usize>, quoting: Quoting) {
        let at = self.text.len();
        self.text.push(byte);
        match self.pieces.last_mut() {
            Some(last)
                if (last.source.end, last.quoting) == (source.start, quoting)
                    && source.len() == 1
                    && last.source.len() == last.text.len() =>
            {
                (last.text.end, last.source.end) = (at + 1, source.end);
            }
            _ => self.pieces.push(Piece { text: at..at + 1, source, quoting }),
        }
    }

    /// Adds the edits of the source that make this edit of the word. They leave its quotes balanced.
    pub fn carry_back(&self, Edit { range, mut token }: Edit, edits: &mut Vec<Edit>) {
        let first = self.pieces.partition_point(|piece| piece.text.end <= range.start);
        let after = self.pieces.partition_point(|piece| piece.text.start < range.end);
        let mut pieces = self.pieces.get(first..after).unwrap_or_default();
        while let Some(from) = pieces.first() {
            // Between two pieces that are quoted alike, whatever opens also closes.
            let last = pieces.iter().rposition(|piece| piece.quoting == from.quoting).unwrap_or(0);
            let to = &pieces[last];
            let start = from.source.start + range.start.saturating_sub(from.text.start);
            let end = to.source.end - to.text.end.saturating_sub(range.end);
            edits.push(Edit { range: start..end, token: token.take() });
            pieces = &pieces[last + 1..];
        }
    }
}
