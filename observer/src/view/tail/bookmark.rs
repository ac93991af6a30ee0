//! The file of `--cursor`: how far a tail's alerts have arrived.

use std::{
    collections::{BTreeMap, VecDeque},
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use observer_core::{hint::Hint, name::Name};
use serde::{Deserialize, Serialize};

use crate::system::caller::Caller;

/// While no alert comes, the file is written no more often than this.
const BETWEEN_SAVES: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// A session is new if its number is higher. Numbers follow the clock, so they rise across stores too.
    pub newest: i64,
    /// The sessions that have not ended, by their ids.
    pub open: BTreeMap<String, Progress>,
    /// A downtime is new if it ended after this.
    pub watched_since: Timestamp,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub number: i64,
    pub records: i64,
    /// The findings whose latest size has yet to be told.
    pub growing: Vec<u32>,
}

impl Position {
    /// For a tail that cannot see the store yet.
    pub fn now() -> Self {
        let now = Timestamp::now();
        Self { newest: now.as_millisecond(), open: BTreeMap::new(), watched_since: now }
    }
}

pub struct Bookmark {
    file: PathBuf,
    caller: Caller,
    pub saved: Option<Position>,
    /// How many alerts the saved position covers, and when it was saved.
    last_save: (u64, Instant),
    /// Each position holds once that many alerts have arrived.
    pending: VecDeque<(u64, Position)>,
}

impl Bookmark {
    pub fn open(file: &Path) -> Result<Self> {
        let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("cannot read {}", Name::of(&file)))?,
        };
        let saved = (!text.trim().is_empty()).then(|| serde_json::from_str(&text)).transpose();
        let saved =
            saved.ok().with_context(|| format!("{} is not a tail's cursor", Name::of(&file)));
        let saved = saved
            .map_err(|error| error.hint("Name another file, or remove it to start from now."))?;
        Ok(Self {
            file,
            caller: Caller::find()?,
            saved,
            last_save: (0, Instant::now()),
            pending: VecDeque::new(),
        })
    }

    /// `position` has given `sent` alerts, of which the first `arrived` have arrived.
    pub(super) fn advance(&mut self, position: Position, sent: u64, arrived: u64) -> Result<()> {
        self.pending.pop_back_if(|(earlier, _)| *earlier == sent);
        self.pending.push_back((sent, position));
        let ready = self.pending.partition_point(|(needed, _)| *needed <= arrived);
        let Some((alerts, position)) = self.pending.drain(..ready).next_back() else {
            return Ok(());
        };
        let is_due = self.saved.is_none()
            || alerts > self.last_save.0
            || self.last_save.1.elapsed() > BETWEEN_SAVES;
        if is_due && self.saved.as_ref() != Some(&position) {
            self.save(&position)
                .with_context(|| format!("cannot write {}", Name::of(&self.file)))?;
            (self.saved, self.last_save) = (Some(position), (alerts, Instant::now()));
        }
        Ok(())
    }

    fn save(&self, position: &Position) -> io::Result<()> {
        let folder = self.file.parent().unwrap_or(&self.file);
        self.caller.acting_as(|| fs::create_dir_all(folder))??;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        io::Write::write_all(&mut draft.as_file(), &serde_json::to_vec(position)?)?;
        self.caller.give(draft.as_file())?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(&self.file).map(drop)?)
    }
}
