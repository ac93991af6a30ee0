//! Each daemon's entry, which it makes before it answers anyone and removes as it stops.
//!
//! A power cut can take a young session whole. The entry that is left behind is then the only sign.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{database::Store, schema::Damaged};
use crate::system::process::RecorderId;

pub struct Entry {
    pub recorder: RecorderId,
    /// The id of the first session that the store does not have.
    pub next_id: String,
    /// The store has every session that began before this.
    pub time: Timestamp,
}

impl Store {
    pub fn sign_in(&mut self, recorder: &RecorderId, next_id: &str) -> Result<()> {
        let row = (serde_json::to_string(recorder)?, next_id, Timestamp::now().as_millisecond());
        self.database.prepare_cached("REPLACE INTO recorders VALUES (?, ?, ?)")?.execute(row)?;
        self.note_own_writes();
        Ok(())
    }

    pub fn sign_out(&mut self, recorder: &RecorderId) -> Result<()> {
        let query = "DELETE FROM recorders WHERE recorder = ?";
        self.database.execute(query, [serde_json::to_string(recorder)?])?;
        self.note_own_writes();
        Ok(())
    }

    /// The entries of the daemons that ended without stopping.
    pub fn dead_recorders(&self) -> Result<Vec<Entry>> {
        let mut query = self.database.prepare("SELECT recorder, next_id, time FROM recorders")?;
        let entries = query.query_and_then([], |row| {
            Ok(Entry {
                recorder: serde_json::from_str(row.get_ref(0)?.as_str()?)?,
                next_id: row.get(1)?,
                time: Timestamp::from_millisecond(row.get(2)?)?,
            })
        })?;
        let mut entries = entries
            .collect::<Result<Vec<_>>>()
            .context(Damaged("the store's list of recorders is damaged".into()))?;
        entries.retain(|entry| !entry.recorder.is_alive());
        Ok(entries)
    }
}
