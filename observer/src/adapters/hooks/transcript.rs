//! The end of an agent's own record of a conversation. Tools could write it, so it is never
//! taken as proof that a call was allowed, or that a person answered.

use std::{
    fs::{File, OpenOptions},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use observer_core::record::Decision;
use serde_json::Value;

const TAIL: u64 = 1 << 20;

pub enum Entry {
    Asked {
        folder: Option<PathBuf>,
    },
    /// With a refusal, or with who allowed it.
    Finished {
        decision: Option<Decision>,
    },
}

/// Empty if it cannot be read.
#[derive(Default)]
pub struct Transcript(Vec<u8>);

/// A pipe in its place must not hang the hook.
fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)
}

pub fn first_line(path: &Path) -> Option<Value> {
    let mut line = Vec::new();
    BufReader::new(open(path).ok()?.take(TAIL)).read_until(b'\n', &mut line).ok()?;
    serde_json::from_slice(&line).ok()
}

impl Transcript {
    pub fn read(path: Option<&Path>) -> Self {
        let read = |path| -> io::Result<Vec<u8>> {
            let mut file = open(path)?;
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
            let mut tail = Vec::new();
            file.take(2 * TAIL).read_to_end(&mut tail)?;
            Ok(tail)
        };
        Self(path.and_then(|path| read(path).ok()).unwrap_or_default())
    }

    /// The lines that have this string, newest first.
    pub fn mentioning(&self, word: &str) -> impl Iterator<Item = Value> {
        let quoted = Value::from(word).to_string();
        let lines = self.0.rsplit_str("\n").filter(move |line| line.contains_str(&quoted));
        lines.filter_map(|line| serde_json::from_slice(line).ok())
    }
}
