//! Finds where an export's lines differ from what its own records give.

use std::{
    fs::File,
    io::{self, Write},
};

use anyhow::Result;

use super::{format::Format, job::Job, selection::Filters};
use crate::{
    store::archive::{Archive, Lines},
    view::reader::Verdicts,
};

/// Fails at the first line that it is given which is not the file's.
struct Comparison<'a> {
    lines: &'a mut Lines<File>,
    line: Vec<u8>,
    differs: bool,
}

impl Write for Comparison<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if !self.differs && self.line.pop_if(|last| *last == b'\n').is_some() {
                self.differs = self.lines.next().map_err(io::Error::other)? != Some(&self.line);
                self.line.clear();
            }
        }
        if self.differs { Err(io::ErrorKind::InvalidData.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes the file twice: for its records, and for its lines.
pub fn first_altered_line(records: &mut Archive, lines: &mut Archive) -> Result<u64> {
    let session = records.listing.clone();
    let mut comparison = Comparison { lines: lines.lines()?, line: Vec::new(), differs: false };
    let mut job = Job {
        source: records,
        session: &session,
        verdicts: &Verdicts::AsFound,
        filters: &Filters::default(),
    };
    match Format::Jsonl.write(&mut comparison, &mut job, |_| ()) {
        Err(error) if !comparison.differs => Err(error),
        _ => Ok(comparison.lines.number + u64::from(!comparison.differs)),
    }
}
