//! Reads an exported session back. Only its records count; the other lines are hashed.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use bstr::ByteSlice;
use observer_core::{name::Name, record::FORMAT};
use serde::{Deserialize, Serialize};

use super::{
    read::{Listing, Packed},
    records::{Batches, Span},
    verify::first_flaw,
};

/// A finding's line lists each of its effects.
const MAX_LINE: u64 = 512 << 20;

/// The failures for which a caller may have advice.
#[derive(Debug, strum::Display)]
pub enum Unusable {
    #[strum(to_string = "the export {file} is damaged: {flaw}")]
    Damaged { file: Name, flaw: String },
    #[strum(to_string = "it was made with {filter}, so it has no records to read back")]
    WithoutRecords { filter: Name },
    #[strum(
        to_string = "it does not begin as a JSON Lines export does: UTF-8, not compressed, one object a line"
    )]
    OtherKindOfFile,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    Session {
        format: u32,
        filter: Option<String>,
    },
    Records {
        first: i64,
        checks: String,
        body: String,
    },
    Chain(Chain),
    #[serde(other)]
    Other,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Chain {
    pub session: String,
    pub format: u32,
    pub running: bool,
    /// How many records the session has.
    pub records: i64,
    /// The last link of their hash chain, as `observer verify` prints it.
    pub head: String,
    /// The BLAKE3 hash of every line, this one too, with this field as an empty string.
    pub digest: String,
}

pub struct Archive<R = File> {
    lines: Lines<R>,
    /// Where each batch's line begins, by its first record.
    batches: BTreeMap<i64, u64>,
    pub listing: Listing,
    /// Whether its lines are those that were exported.
    pub has_its_digest: bool,
}

/// Reads lines as an editor or another system may have left them.
pub struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    /// Of the latest line.
    pub number: u64,
    start: u64,
    end: u64,
}

impl<R: Read + Seek> Lines<R> {
    fn go_to(&mut self, offset: u64) -> io::Result<()> {
        (self.number, self.end) = (0, self.reader.seek(SeekFrom::Start(offset))?);
        Ok(())
    }

    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        loop {
            self.line.clear();
            let length =
                self.reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.line)? as u64;
            (self.number, self.start, self.end) = (self.number + 1, self.end, self.end + length);
            ensure!(length < MAX_LINE, "line {} is over the limit of 512 MiB", self.number);
            if length == 0 {
                return Ok(None);
            }
            if !self.line.trim_ascii().is_empty() {
                return Ok(Some(
                    self.line
                        .strip_prefix("\u{feff}".as_bytes())
                        .unwrap_or(&self.line)
                        .trim_ascii(),
                ));
            }
        }
    }
}

impl Archive {
    /// Refuses a file that is not as it was exported.
    pub fn open(path: &Path) -> Result<Self> {
        let mut archive = Self::open_unchecked(path)?;
        let listing = archive.listing.clone();
        let flaw = first_flaw(&mut archive, &listing)?.or_else(|| {
            (!archive.has_its_digest).then(|| "a line is altered, added or missing".into())
        });
        match flaw {
            Some(flaw) => bail!(Unusable::Damaged { file: Name::of(path), flaw }),
            None => Ok(archive),
        }
    }

    pub fn open_unchecked(path: &Path) -> Result<Self> {
        let open = || {
            ensure!(
                path.metadata()?.is_file(),
                "it must be a plain file, since it is read more than once"
            );
            Self::read(File::open(path)?)
        };
        open().with_context(|| format!("cannot read the export {}", Name::of(path)))
    }
}

impl<R: Read + Seek> Archive<R> {
    pub fn read(file: R) -> Result<Self> {
        let mut lines = Lines {
            reader: BufReader::with_capacity(1 << 16, file),
            line: Vec::new(),
            number: 0,
            start: 0,
            end: 0,
        };
        let mut hasher = blake3::Hasher::new();
        let mut hash = |line: &[u8]| _ = hasher.update(line).update(b"\n");
        match lines.next()?.inspect(|line| hash(line)).map(serde_json::from_slice) {
            Some(Ok(Line::Session { format, .. })) if format > FORMAT => {
                bail!("it has format {format}, and this observer reads up to {FORMAT}: upgrade it")
            }
            Some(Ok(Line::Session { filter: Some(filter), .. })) => {
                bail!(Unusable::WithoutRecords { filter: Name::of(filter) })
            }
            Some(Ok(Line::Session { .. })) => {}
            _ => bail!(Unusable::OtherKindOfFile),
        }
        let (mut batches, mut chain) = (BTreeMap::new(), None);
        let finders = ["\"records\"", "\"session\""].map(bstr::Finder::new);
        while let Some(line) = lines.next()? {
            let may_matter = finders.iter().any(|finder| finder.find(line).is_some());
            // One that is damaged shows as a missing record, or in the digest.
            let parsed = may_matter.then(|| serde_json::from_slice(line).ok()).flatten();
            match &parsed {
                Some(Line::Chain(chain)) => hash(&line.replacen(&chain.digest, "", 1)),
                _ => hash(line),
            }
            match parsed.unwrap_or(Line::Other) {
                Line::Records { first, .. } => _ = batches.insert(first, lines.start),
                Line::Chain(found) => chain = Some(found),
                Line::Session { .. } => {
                    bail!("another session begins at line {}; a file holds one", lines.number)
                }
                Line::Other => {}
            }
        }
        let chain = chain
            .context("its last line, of type `chain`, is missing or damaged: it was cut short")?;
        let is_id = (1..=32).contains(&chain.session.len())
            && chain.session.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let head = blake3::Hash::from_hex(&chain.head)
            .ok()
            .filter(|_| is_id)
            .context("its last line is damaged")?;
        let listing = Listing {
            id: chain.session,
            format: chain.format,
            is_running: chain.running,
            records: chain.records,
            head: head.into(),
            is_sealed: true,
            ..Listing::default()
        };
        let has_its_digest = hasher.finalize().to_hex().as_str() == chain.digest;
        Ok(Self { lines, batches, listing, has_its_digest })
    }

    pub fn lines(&mut self) -> Result<&mut Lines<R>> {
        self.lines.go_to(0)?;
        Ok(&mut self.lines)
    }
}

impl<R: Read + Seek> Batches for Archive<R> {
    fn batches(&mut self, _session: &str, Span { from, until, .. }: Span) -> Result<Vec<Packed>> {
        let Some((_, &offset)) =
            self.batches.range(from..).next().filter(|(first, _)| **first <= until)
        else {
            return Ok(Vec::new());
        };
        self.lines.go_to(offset)?;
        let Some(Ok(Line::Records { first, checks, body })) =
            self.lines.next()?.map(serde_json::from_slice)
        else {
            bail!("the file changed while it was being read");
        };
        let [checks, body] =
            [checks, body].map(|text| BASE64_STANDARD.decode(text).unwrap_or_default());
        let count = (checks.len() / super::batch::CHECK_BYTES) as u64;
        Ok(vec![Packed { first, count, checks: checks.into(), body: body.into(), is_bulk: false }])
    }
}
