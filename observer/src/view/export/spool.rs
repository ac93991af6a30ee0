//! Sorts interleaved pieces of output by their owner, through a temporary file.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
};

use observer_core::record::CallNumber;

const MOST_IN_MEMORY: usize = 4 << 20;

#[derive(Default)]
struct Pieces {
    on_disk: Vec<Range<u64>>,
    in_memory: Vec<u8>,
}

#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    pieces: HashMap<Option<CallNumber>, Pieces>,
    in_memory: usize,
}

impl Spool {
    /// Adds an item to its owner's list, after a comma if it is not the first.
    pub fn add(&mut self, owner: Option<CallNumber>, item: &[u8]) -> io::Result<()> {
        let is_first = !self.pieces.contains_key(&owner);
        let bytes = &mut self.pieces.entry(owner).or_default().in_memory;
        bytes.extend((!is_first).then_some(b','));
        bytes.extend_from_slice(item);
        self.in_memory += item.len();
        if self.in_memory > MOST_IN_MEMORY { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        for pieces in self.pieces.values_mut().filter(|pieces| !pieces.in_memory.is_empty()) {
            let start = file.stream_position()?;
            file.write_all(&std::mem::take(&mut pieces.in_memory))?;
            pieces.on_disk.push(start..file.stream_position()?);
        }
        self.in_memory = 0;
        Ok(())
    }

    /// Nothing may be added after this.
    pub fn copy(&mut self, owner: Option<CallNumber>, out: &mut impl Write) -> io::Result<()> {
        let Pieces { on_disk, in_memory } = self.pieces.remove(&owner).unwrap_or_default();
        for (range, mut file) in on_disk.into_iter().zip(self.file.iter().cycle()) {
            file.seek(SeekFrom::Start(range.start))?;
            io::copy(&mut file.take(range.end - range.start), out)?;
        }
        out.write_all(&in_memory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_owner_gets_its_items_back_in_order() {
        let (mut spool, mut expected) = (Spool::default(), [Vec::new(), Vec::new()]);
        for number in 0..30_u8 {
            let item = vec![b'a' + number; MOST_IN_MEMORY / 7];
            spool.add(Some((number % 2).into()), &item).unwrap();
            expected[usize::from(number % 2)].push(item);
        }
        for (owner, items) in (0..).zip(expected) {
            let mut out = Vec::new();
            spool.copy(Some(owner), &mut out).unwrap();
            assert!(out == items.join(&b','));
        }
    }
}
