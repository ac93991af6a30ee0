//! Reads a session's records, from wherever its batches are.

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use observer_core::record::Record;
use serde::{Deserialize, Serialize};

use super::{
    database::Store,
    read::{Listing, Packed},
};

/// The batches that begin between these two records.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    pub from: i64,
    pub until: i64,
    /// Those that hold only bulk records may come without their bodies.
    pub is_outline: bool,
}

pub trait Batches {
    /// The first few. None means that there are no more.
    fn batches(&mut self, session: &str, span: Span) -> Result<Vec<Packed>>;
}

impl Batches for &Store {
    fn batches(
        &mut self,
        session: &str,
        Span { from, until, is_outline }: Span,
    ) -> Result<Vec<Packed>> {
        self.packed(session, from, until, is_outline)
    }
}

/// Reads from record `next` to as far as the session had got when it was listed. An outline has no
/// bulk records.
pub fn read_records(
    source: &mut dyn Batches,
    session: &Listing,
    next: &mut i64,
    is_outline: bool,
    mut deliver: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let damaged = |next| format!("session {} is damaged at record {next}", session.id);
    while *next <= session.records {
        let from = *next;
        for packed in
            source.batches(&session.id, Span { from, until: session.records, is_outline })?
        {
            ensure!(packed.first == *next, damaged(*next));
            if is_outline && packed.body.is_empty() {
                *next = packed.after();
                continue;
            }
            for line in packed.lines().with_context(|| damaged(*next))?.lines() {
                let record: Record =
                    serde_json::from_slice(line).with_context(|| damaged(*next))?;
                *next += 1;
                if !(is_outline && record.1.is_bulk()) {
                    deliver(record)?;
                }
            }
        }
        ensure!(*next > from, damaged(from));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A change to a record's type is a change of the format, and must be made on purpose.
    #[test]
    fn the_records_have_their_published_schema() {
        let schema = serde_json::to_string_pretty(&schemars::schema_for!(Record)).unwrap() + "\n";
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/records.schema.json");
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(file, &schema).unwrap();
        }
        assert!(std::fs::read_to_string(file).unwrap() == schema, "run it with UPDATE_SCHEMA=1");
    }
}
