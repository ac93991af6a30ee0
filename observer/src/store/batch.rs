//! Records on their way into the store, and the hash chain through them.

use std::io;

use bstr::ByteSlice;

use crate::{process::Incarnation, record::Record};

pub type Link = [u8; 32];
/// How much of each record's link is kept beside it, to tell which record broke the chain.
pub const CHECK_BYTES: usize = 4;

pub fn first_link(session: &str) -> Link {
    blake3::hash(session.as_bytes()).into()
}

pub fn next_link(previous: &Link, line: &[u8]) -> Link {
    blake3::keyed_hash(previous, line).into()
}

pub struct Batch {
    pub(super) session: i64,
    /// How many of the session's records the store has.
    pub(super) stored: i64,
    pub(super) recorder: Incarnation,
    head: Link,
    lines: Vec<u8>,
}

pub(super) struct Sealed {
    pub body: Vec<u8>,
    pub checks: Vec<u8>,
    pub records: i64,
    pub head: Link,
}

impl Batch {
    pub(super) fn new(session: i64, stored: i64, head: Link, recorder: &Incarnation) -> Self {
        Self { session, stored, recorder: recorder.clone(), head, lines: Vec::new() }
    }

    pub fn after(session: &super::Listing, recorder: &Incarnation) -> Self {
        Self::new(session.number, session.records, session.head, recorder)
    }

    pub fn push(&mut self, record: &Record) {
        let start = self.lines.len();
        match serde_json::to_writer(&mut self.lines, record) {
            Ok(()) => self.lines.push(b'\n'),
            Err(error) => {
                self.lines.truncate(start);
                log::error!("a record could not be written: {error}");
            }
        }
    }

    pub fn size(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn seal(&self) -> io::Result<Sealed> {
        let mut sealed = Sealed {
            body: zstd::bulk::compress(&self.lines, 1)?,
            checks: vec![],
            records: self.stored,
            head: self.head,
        };
        for line in self.lines.lines() {
            sealed.head = next_link(&sealed.head, line);
            sealed.checks.extend_from_slice(&sealed.head[..CHECK_BYTES]);
            sealed.records += 1;
        }
        Ok(sealed)
    }

    pub(super) fn advance(&mut self, sealed: &Sealed) {
        *self = Self::new(self.session, sealed.records, sealed.head, &self.recorder);
    }
}
