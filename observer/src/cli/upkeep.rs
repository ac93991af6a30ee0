//! `verify` and `prune`.

use std::io::Write;

use anyhow::{Result, bail, ensure};
use observer_core::words::count;

use super::{
    arguments::{Place, Which},
    exit::FAILED_CHECK,
    hints,
};
use crate::{
    client::request::{Request, Status},
    store::{self, Retention, Store, archive::Archive},
    view::{export, source::Source},
};

#[derive(clap::Args)]
pub struct VerifyOptions {
    #[command(flatten)]
    which: Which,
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
    let (mut source, session) = match options
        .which
        .file()
        .map(Archive::open_unchecked)
        .transpose()
        .map_err(hints::for_export)?
    {
        Some(archive) => {
            let session = archive.listing.clone();
            (Source::Export(Box::new(archive)), session)
        }
        None => options.which.open(&options.place)?,
    };
    let mut flaw = store::first_flaw(&mut source, &session)?;
    if let (None, Source::Export(archive), Some(file)) = (&flaw, &mut source, options.which.file())
        && !archive.has_its_digest
    {
        let line = export::first_altered_line(archive, &mut Archive::open_unchecked(file)?)?;
        flaw =
            Some(format!("its records are intact, but line {line} is altered, added or missing"));
    }
    if let Some(flaw) = flaw {
        // The status counts even if the reader has stopped reading.
        writeln!(out, "Session {}: {flaw}.", session.id).ok();
        return Ok(FAILED_CHECK);
    }
    let (records, head) =
        (count(session.records.cast_unsigned(), "record"), blake3::Hash::from(session.head));
    writeln!(out, "Session {}: {records}, intact. The chain ends in {head}.", session.id)?;
    writeln!(
        out,
        "Whoever may write it could have rewritten the whole chain; only a copy of that hash kept elsewhere would show it."
    )?;
    Ok(0)
}

pub fn prune(out: &mut impl Write, options: &PruneOptions) -> Result<()> {
    let store = match options.place.open()? {
        Source::Store(store) => *store,
        Source::Export(_) => bail!("an export cannot be pruned"),
        Source::Daemon(mut daemon) => {
            ensure!(nix::unistd::geteuid().is_root(), "only root may prune the daemon's store");
            Store::open(&daemon.ask::<Status>(Request::Status)?.store)?
        }
    };
    let removed = store.prune(options.retention)?;
    Ok(writeln!(out, "Removed {}.", count(removed, "session"))?)
}
