//! The index of changed paths, by which a file's history is found across sessions with no record read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use hashbrown::HashMap;
use jiff::Timestamp;
use observer_core::{
    name::Name,
    path,
    record::{Action, By, CallNumber, Created, Outcome, Reason},
    tally::Tally,
    verdict::Judged,
    words,
};
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::{Deserialize, Serialize};

use super::database::Store;

/// Of one folder in one commit. The rest are only counted, and stand in that commit's records.
const MAX_NAMES: usize = 256;
/// Past this many folders in one commit, changes are counted under the root.
const MAX_FOLDERS: usize = 16 * 1024;
const MOST_OF_CALL: usize = 200;
/// Of one session's changes, for the list of its files.
const MAX_LISTED: usize = 4096;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum What {
    /// A file that was opened for writing, and was not there.
    New,
    Create,
    Mkdir,
    Write,
    Unlink,
    Chmod,
    Chown,
    /// A rename, by its old name and by its new one.
    Away,
    Here,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub session: Arc<str>,
    pub path: Name,
    pub what: What,
    pub effect: u64,
    pub time: Timestamp,
    pub call: Option<(CallNumber, Arc<CallDetails>)>,
    pub finding: Option<u32>,
    /// A rename's other name.
    pub other: Option<Name>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CallDetails {
    pub tool: String,
    /// Cut short, and safe to print.
    pub text: String,
    pub outcome: Outcome,
    pub by: By,
}

/// A file's name, what happened to it, the effect, the call, the milliseconds since the row's time,
/// the finding, and a rename's other name.
type Entry = (Name, What, u64, Option<CallNumber>, i64, Option<u32>, Option<Name>);

/// Each path that the effect changed. The agent's own plumbing is left out: it would be most of them.
fn paths_of(judged: &Judged) -> impl Iterator<Item = (&Name, What, Option<&Name>)> {
    let action = &judged.effect.action;
    let (what, from) = match action {
        Action::Write { pipe: true, .. } => (None, None),
        Action::Write { created, .. } => {
            (Some(if *created { What::New } else { What::Write }), None)
        }
        Action::Create { what, .. } => {
            (Some(if *what == Created::Folder { What::Mkdir } else { What::Create }), None)
        }
        Action::Unlink { .. } => (Some(What::Unlink), None),
        Action::Chmod { owner, .. } => (Some(if *owner { What::Chown } else { What::Chmod }), None),
        Action::Rename { from, .. } => (Some(What::Here), Some(from.outer_path())),
        _ => (None, None),
    };
    let counts = judged.effect.errno == 0 && judged.ruling.reason != Reason::Housekeeping;
    let own = action
        .file()
        .zip(what)
        .filter(|_| counts)
        .map(|(file, what)| (file.outer_path(), what, from));
    own.and_then(|(to, _, from)| Some((from?, What::Away, Some(to)))).into_iter().chain(own)
}

impl CallDetails {
    fn of(judged: &Judged) -> Option<(CallNumber, Self)> {
        let call = judged.call.as_ref()?;
        let text = words::clip(&words::approver_text(call), MOST_OF_CALL);
        Some((
            call.number,
            Self {
                tool: call.tool.clone(),
                text,
                outcome: judged.decision.outcome,
                by: judged.decision.by,
            },
        ))
    }
}

impl Change {
    /// For a rename, its new name and its old one.
    pub fn path_and_source(&self) -> (&Name, Option<&Name>) {
        match &self.other {
            Some(other) if self.what == What::Away => (other, Some(&self.path)),
            other => (&self.path, other.as_ref()),
        }
    }

    /// Those of the effect whose path and kind are wanted.
    pub fn all_of(
        judged: &Judged,
        tally: &Tally,
        session: &str,
        is_wanted: impl Fn(&Name, What) -> bool,
    ) -> Vec<Self> {
        let change = |(path, what, other): (&Name, What, Option<&Name>)| Self {
            session: session.into(),
            path: path.clone(),
            what,
            effect: judged.number,
            time: tally.wall_time(judged.time),
            call: CallDetails::of(judged).map(|(number, own)| (number, own.into())),
            finding: judged.finding,
            other: other.cloned(),
        };
        paths_of(judged).filter(|(path, what, _)| is_wanted(path, *what)).map(change).collect()
    }
}

/// Whether it changes `wanted` or something beneath, or moves a folder that holds it.
pub fn concerns(wanted: &[u8], path: &[u8], what: What) -> bool {
    path::is_within(wanted, path)
        || (matches!(what, What::Away | What::Here) && path::is_within(path, wanted))
}

#[derive(Default)]
struct Folder {
    time: i64,
    count: usize,
    entries: Vec<Entry>,
}

/// What one commit adds.
#[derive(Default)]
pub struct ChangeRows {
    /// The changes of interest, and those that are noise.
    folders: [HashMap<Name, Folder>; 2],
    calls: BTreeMap<CallNumber, CallDetails>,
}

impl ChangeRows {
    pub fn add(&mut self, judged: &Judged, tally: &Tally) {
        let folders = &mut self.folders[usize::from(judged.is_noise())];
        for (changed, what, other) in paths_of(judged) {
            let parent = path::parent(changed).unwrap_or(b"/");
            let has_room = folders.len() < MAX_FOLDERS || folders.contains_key(parent);
            let folder = folders.entry_ref(if has_room { parent } else { b"/" }).or_default();
            folder.count += 1;
            if !has_room || folder.entries.len() >= MAX_NAMES {
                continue;
            }
            let (time, call) = (
                tally.wall_time(judged.time).as_millisecond(),
                judged.call.as_ref().map(|own| own.number),
            );
            if folder.entries.is_empty() {
                folder.time = time;
            }
            let name = path::file_name(changed).into();
            folder.entries.push((
                name,
                what,
                judged.number,
                call,
                time - folder.time,
                judged.finding,
                other.cloned(),
            ));
            if call.is_some_and(|number| !self.calls.contains_key(&number)) {
                self.calls.extend(CallDetails::of(judged));
            }
        }
    }

    /// `first` and `last` are the numbers of the commit's records.
    pub(super) fn write(
        &self,
        database: &Connection,
        session: i64,
        first: i64,
        last: i64,
    ) -> Result<()> {
        for (is_noise, folders) in [false, true].into_iter().zip(&self.folders) {
            for (path, Folder { time, count, entries }) in folders {
                let (names, is_whole) = (serde_json::to_string(entries)?, *count == entries.len());
                let row =
                    params![session, &**path, first, last, count, names, time, is_whole, is_noise];
                database
                    .prepare_cached("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?
                    .execute(row)?;
            }
        }
        for (number, call) in &self.calls {
            let row = (session, number, serde_json::to_string(call)?);
            database.prepare_cached("REPLACE INTO calls VALUES (?, ?, ?)")?.execute(row)?;
        }
        Ok(())
    }
}

/// The changes that some rows name, and the sessions of which they name only a part.
#[derive(Default)]
pub(super) struct Gathered {
    pub changes: Vec<Change>,
    pub in_part: BTreeSet<i64>,
    /// No row is read once it has this many changes.
    most: Option<usize>,
}

impl Store {
    fn gather(
        &self,
        condition: &str,
        values: impl Params,
        is_wanted: impl Fn(&Name, What) -> bool,
        all: &mut Gathered,
    ) -> Result<()> {
        let select = "SELECT session, id, folder, names, time, whole FROM changes CROSS JOIN sessions ON number = session";
        let mut query = self.database.prepare_cached(&format!("{select} WHERE {condition}"))?;
        let mut of_call = self
            .database
            .prepare_cached("SELECT details FROM calls WHERE session = ? AND number = ?")?;
        let (mut rows, mut calls) = (query.query(values)?, HashMap::<_, Arc<CallDetails>>::new());
        while let Some(row) = rows.next()? {
            let (number, session): (i64, Arc<str>) = (row.get(0)?, row.get(1)?);
            if all.most.is_some_and(|most| all.changes.len() >= most) {
                all.in_part.insert(number);
                break;
            }
            let (folder, time) = (row.get_ref(2)?.as_bytes()?, row.get::<_, i64>(4)?);
            all.in_part.extend((!row.get::<_, bool>(5)?).then_some(number));
            let entries: Vec<Entry> = serde_json::from_slice(row.get_ref(3)?.as_bytes()?)?;
            for (name, what, effect, call, later, finding, other) in entries {
                let path = path::join(folder, &name);
                if !is_wanted(&path, what) {
                    continue;
                }
                if let Some(call) = call.filter(|call| !calls.contains_key(&(number, *call))) {
                    let details: Option<String> =
                        of_call.query_row((number, call), |row| row.get(0)).optional()?;
                    calls.insert(
                        (number, call),
                        Arc::new(serde_json::from_str(details.as_deref().unwrap_or("{}"))?),
                    );
                }
                let call = call.and_then(|call| Some((call, calls.get(&(number, call))?.clone())));
                let time = Timestamp::from_millisecond(time.saturating_add(later))?;
                all.changes.push(Change {
                    session: session.clone(),
                    path,
                    what,
                    effect,
                    time,
                    call,
                    finding,
                    other,
                });
            }
        }
        Ok(())
    }

    /// All that [`concerns`] the path. `user`: only in that user's sessions.
    pub(super) fn changes_to(&self, wanted: &Name, user: Option<u32>) -> Result<Gathered> {
        let (mut all, is_wanted) =
            (Gathered::default(), |path: &Name, what| concerns(wanted, path, what));
        let stem = wanted.strip_suffix(b"/").unwrap_or(wanted);
        // `0` is the byte after the slash.
        let beneath = (stem, [stem, b"/"].concat(), [stem, b"0"].concat(), user);
        self.gather(
            "(folder = ?1 OR (folder >= ?2 AND folder < ?3)) AND coalesce(user = ?4, 1)",
            beneath,
            is_wanted,
            &mut all,
        )?;
        for own in path::ancestors(wanted) {
            let Some(parent) = path::parent(own) else { continue };
            let name = serde_json::to_string(&Name::from(path::file_name(own)))?;
            let (is_itself, is_top) = (own.len() == wanted.len(), parent == b"/");
            let values = (parent, format!("[{name},"), is_itself || is_top, user);
            self.gather("folder = ?1 AND (instr(names, ?2) OR (?3 AND NOT whole)) AND coalesce(user = ?4, 1)", values, is_wanted, &mut all)?;
        }
        Ok(all)
    }

    /// The first that are no noise.
    pub(super) fn changes_in(&self, session: &str, user: Option<u32>) -> Result<Gathered> {
        let (mut all, values) =
            (Gathered { most: Some(MAX_LISTED), ..Gathered::default() }, (session, user));
        let condition = "session = (SELECT number FROM sessions WHERE id = ?1) AND noise = 0 AND coalesce(user = ?2, 1)";
        self.gather(condition, values, |_, _| true, &mut all)?;
        Ok(all)
    }
}
