//! Where a reading command gets sessions from: a store's files, a running observer, or an export.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use observer_core::name::Escaped;

use crate::{
    client::{Client, request::Request},
    store::{self, Batches, Listing, Packed, Selection, Span, Store, archive::Archive},
};

const POLL: Duration = Duration::from_millis(20);

pub enum Source {
    Store(Store),
    Daemon(Client),
    Export(Box<Archive>),
}

impl Source {
    /// With no folder: the daemon if one is up, else the default store.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        match folder {
            Some(folder) => Store::open(folder).map(Self::Store),
            None => Client::to_daemon()?.map_or_else(
                || Store::open(&store::default_folder()).map(Self::Store),
                |client| Ok(Self::Daemon(client)),
            ),
        }
    }

    pub fn export(file: &Path) -> Result<Self> {
        Ok(Self::Export(Box::new(Archive::open(file)?)))
    }

    pub fn sessions(&mut self, selection: Selection) -> Result<Vec<Listing>> {
        match self {
            Self::Store(store) => store.sessions(&selection),
            Self::Daemon(client) => client.ask(Request::Sessions(selection)),
            Self::Export(archive) => Ok(Vec::from_iter(
                archive
                    .listing
                    .id
                    .starts_with(&selection.id_start)
                    .then(|| archive.listing.clone()),
            )),
        }
    }

    /// By the start of its id; by default the newest.
    pub fn find(&mut self, id: Option<&str>) -> Result<Listing> {
        let mut sessions = self.sessions(Selection::starting_with(id.unwrap_or_default()))?;
        match (sessions.pop(), id) {
            (None, None) => bail!("there are no sessions yet"),
            (None, Some(id)) => {
                bail!("there is no session `{}`; `observer sessions` lists them", Escaped(id))
            }
            (Some(_), Some(id)) if !sessions.is_empty() => {
                bail!("several sessions begin with `{}`", Escaped(id))
            }
            (Some(session), _) => Ok(session),
        }
    }

    /// Returns when the store may have changed since it returned `seen`, or after `longest`.
    pub fn wait(&mut self, seen: u64, longest: Duration) -> Result<u64> {
        let deadline = Instant::now() + longest;
        match self {
            Self::Daemon(client) => {
                client.ask(Request::Wait { seen, millis: longest.as_millis().try_into()? })
            }
            Self::Export(_) => bail!("an export does not change"),
            Self::Store(store) => loop {
                let version = store.version()?.into();
                if version != seen || Instant::now() >= deadline {
                    return Ok(version);
                }
                thread::sleep(POLL);
            },
        }
    }
}

impl Batches for Source {
    fn batches(&mut self, session: &str, span: Span) -> Result<Vec<Packed>> {
        match self {
            Self::Store(store) => (&*store).batches(session, span),
            Self::Export(archive) => archive.batches(session, span),
            Self::Daemon(client) => client.ask(Request::Batches { session: session.into(), span }),
        }
    }
}
