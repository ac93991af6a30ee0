//! Records on their way into the store, and the hash chain through them.

use std::io;

use bstr::ByteSlice;
use observer_core::record::Record;

pub type Link = [u8; 32];
/// How much of each record's link is kept beside it, to tell which record broke the chain.
pub const CHECK_BYTES: usize = 4;
/// So many bytes of bulk records in a row get a batch of their own, which a reader can skip.
const WORTH_SKIPPING: usize = 16 * 1024;

pub fn first_link(session: &str) -> Link {
    blake3::hash(session.as_bytes()).into()
}

pub fn next_link(previous: &Link, line: &[u8]) -> Link {
    blake3::keyed_hash(previous, line).into()
}

/// The records of one session that the store does not have yet.
pub struct Unsaved {
    /// How many records the store has, and the link after the last.
    pub stored: i64,
    head: Link,
    /// With those that wait here.
    pub count: i64,
    lines: Vec<u8>,
    /// Where each finished batch ends in `lines`, and whether it is all bulk.
    cuts: Vec<(usize, bool)>,
    /// Where the latest run of bulk records begins.
    bulk_start: usize,
}

/// The same records, packed and chained.
pub struct Sealed {
    /// How many records the store must have already, and the link after the last.
    pub follows: (i64, Link),
    pub batches: Vec<Batch>,
    pub records: i64,
    pub head: Link,
}

pub struct Batch {
    pub first: i64,
    pub body: Vec<u8>,
    pub checks: Vec<u8>,
    pub is_bulk: bool,
}

impl Unsaved {
    pub fn after(stored: i64, head: Link) -> Self {
        Self { stored, head, count: stored, lines: Vec::new(), cuts: Vec::new(), bulk_start: 0 }
    }

    pub fn push(&mut self, record: &Record) -> serde_json::Result<()> {
        if !record.1.is_bulk() {
            self.cut_bulk();
        }
        let start = self.lines.len();
        serde_json::to_writer(&mut self.lines, record)
            .inspect_err(|_| self.lines.truncate(start))?;
        self.lines.push(b'\n');
        self.count += 1;
        if !record.1.is_bulk() {
            self.bulk_start = self.lines.len();
        }
        Ok(())
    }

    /// Ends the batch, after a record that is not bulk.
    pub fn cut(&mut self) {
        self.cuts.push((self.lines.len(), false));
    }

    fn cut_bulk(&mut self) {
        if self.lines.len() - self.bulk_start >= WORTH_SKIPPING {
            self.cuts.extend([(self.bulk_start, false), (self.lines.len(), true)]);
            self.bulk_start = self.lines.len();
        }
    }

    pub fn size(&self) -> usize {
        self.lines.len()
    }

    pub fn records(&self) -> impl Iterator<Item = serde_json::Result<Record>> {
        self.lines.lines().map(serde_json::from_slice)
    }

    pub fn seal(&mut self) -> io::Result<Sealed> {
        self.cut_bulk();
        let mut sealed = Sealed {
            follows: (self.stored, self.head),
            batches: Vec::new(),
            records: self.stored,
            head: self.head,
        };
        let mut start = 0;
        for &(end, is_bulk) in self.cuts.iter().chain([&(self.lines.len(), false)]) {
            let lines = &self.lines[std::mem::replace(&mut start, end)..end];
            if lines.is_empty() {
                continue;
            }
            let (first, mut checks) = (sealed.records + 1, Vec::new());
            for line in lines.lines() {
                sealed.head = next_link(&sealed.head, line);
                checks.extend_from_slice(&sealed.head[..CHECK_BYTES]);
                sealed.records += 1;
            }
            sealed.batches.push(Batch {
                first,
                body: zstd::bulk::compress(lines, 1)?,
                checks,
                is_bulk,
            });
        }
        Ok(sealed)
    }

    /// Call it once the store has `sealed`.
    pub fn advance(&mut self, sealed: &Sealed) {
        *self = Self::after(sealed.records, sealed.head);
    }
}
