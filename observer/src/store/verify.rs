//! Follows a session's hash chain.

use anyhow::Result;
use bstr::ByteSlice;
use observer_core::record::Record;

use super::{
    batch::{CHECK_BYTES, first_link, next_link},
    read::Listing,
    records::{Batches, Span},
};

/// Says which record is the first to be altered or missing, if any is.
pub fn first_flaw(source: &mut impl Batches, session: &Listing) -> Result<Option<String>> {
    let (mut link, mut next) = (first_link(&session.id), 1);
    // A session that has ended must have nothing after its last record.
    let until = if session.is_running { session.records } else { i64::MAX };
    loop {
        let batches = source.batches(&session.id, Span { from: next, until, is_outline: false })?;
        if batches.is_empty() {
            break;
        }
        for packed in batches {
            if packed.first != next {
                return Ok(Some(format!("record {next} is missing")));
            }
            let Some(lines) = packed.lines().ok().filter(|lines| !lines.is_empty()) else {
                return Ok(Some(format!(
                    "record {next} is altered: the batch that it begins cannot be unpacked"
                )));
            };
            let mut checks = packed.checks.chunks(CHECK_BYTES);
            for line in lines.lines() {
                link = next_link(&link, line);
                if checks.next() != Some(&link[..CHECK_BYTES]) {
                    return Ok(Some(format!("record {next} is altered or missing")));
                }
                // An outline would pass over it.
                if packed.is_bulk
                    && !serde_json::from_slice(line).is_ok_and(|Record(_, body)| body.is_bulk())
                {
                    return Ok(Some(format!(
                        "record {next} is hidden: its batch is marked as bulk"
                    )));
                }
                next += 1;
            }
            if checks.next().is_some() {
                return Ok(Some(format!("record {next} is missing")));
            }
        }
    }
    Ok(match next - 1 {
        last if last > session.records => Some(format!("record {} was added", session.records + 1)),
        last if last < session.records || link != session.head => {
            Some(format!("record {next} is missing, or the end of the chain is altered"))
        }
        _ => (!session.is_sealed)
            .then(|| "its records are intact, but its summary is altered".into()),
    })
}
