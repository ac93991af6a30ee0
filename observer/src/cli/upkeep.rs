//! `verify` and `prune`.

use std::io::Write;

use anyhow::{Result, ensure};

use super::{FAILED_CHECK, read::Place};
use crate::{
    intake::request::{Request, Status},
    report::count,
    source::Source,
    store::{self, Retention, Store},
};

#[derive(clap::Args)]
pub struct VerifyOptions {
    /// Its id, or the start of it [default: the newest]
    session: Option<String>,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct PruneOptions {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    retention: Retention,
}

pub fn verify(out: &mut impl Write, options: &VerifyOptions) -> Result<u8> {
    let mut source = options.place.open()?;
    let session = source.find(options.session.as_deref())?;
    if let Some(flaw) = store::first_flaw(&mut source, &session)? {
        // The status counts even if the reader has stopped reading.
        writeln!(out, "Session {}: {flaw}.", session.id).ok();
        return Ok(FAILED_CHECK);
    }
    let (records, head) =
        (count(session.records.cast_unsigned(), "record"), blake3::Hash::from(session.head));
    writeln!(out, "Session {}: {records}, intact. The chain ends in {head}.", session.id)?;
    writeln!(
        out,
        "The store's owner could have rewritten the whole chain; only a copy of that hash kept elsewhere would show it."
    )?;
    Ok(0)
}

pub fn prune(out: &mut impl Write, options: &PruneOptions) -> Result<()> {
    let store = match options.place.open()? {
        Source::Store(store) => store,
        Source::Daemon(mut daemon) => {
            ensure!(nix::unistd::geteuid().is_root(), "only root may prune the daemon's store");
            Store::open(&daemon.ask::<Status>(Request::Status)?.store)?
        }
    };
    let removed = store.prune(options.retention)?;
    Ok(writeln!(out, "Removed {}.", count(removed.len() as u64, "session"))?)
}
