//! One file of kept losses: their content, then a manifest in JSON, then where that begins.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
};

use anyhow::{Context, Result};
use observer_core::kept::Item;
use serde::{Deserialize, Serialize};

const MAX_MANIFEST: u64 = 256 << 20;
const FOOTER: i64 = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub item: Item,
    /// The finding that counts its effect as one that can be restored.
    pub finding: Option<u32>,
    /// Where its content begins.
    pub offset: u64,
}

pub struct BundleWriter<'a> {
    out: BufWriter<&'a File>,
    length: u64,
}

impl<'a> BundleWriter<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { out: BufWriter::with_capacity(256 << 10, file), length: 0 }
    }

    /// `copy` must write as many bytes as the entry has.
    pub fn add<T>(
        &mut self,
        entry: &mut Entry,
        copy: impl FnOnce(&mut BufWriter<&'a File>) -> io::Result<T>,
    ) -> io::Result<T> {
        entry.offset = self.length;
        self.length += entry.item.size();
        copy(&mut self.out)
    }

    pub fn finish(mut self, entries: &[Entry]) -> Result<()> {
        serde_json::to_writer(&mut self.out, entries)?;
        self.out.write_all(&self.length.to_le_bytes())?;
        let length = self.out.stream_position()?;
        Ok(self.out.get_ref().set_len(length)?)
    }
}

pub fn manifest(bundle: &mut (impl Read + Seek + ?Sized)) -> Result<Vec<Entry>> {
    let (end, mut footer, mut text) = (bundle.seek(SeekFrom::End(-FOOTER))?, [0; 8], Vec::new());
    bundle.read_exact(&mut footer)?;
    let start = u64::from_le_bytes(footer);
    let length = end.checked_sub(start).filter(|length| *length <= MAX_MANIFEST);
    bundle.seek(SeekFrom::Start(start.min(end)))?;
    bundle.take(length.unwrap_or(0)).read_to_end(&mut text)?;
    serde_json::from_slice(&text).context("a file of kept content is damaged")
}
