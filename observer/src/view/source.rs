//! Where a reading command gets sessions from: a store's files, a running observer, or an export.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use observer_core::{hint::Hint, name::Escaped};
use serde::de::DeserializeOwned;

use crate::{
    client::{Client, request::Request},
    store::{
        Answer, Batches, Downtime, Listing, Packed, Query, Selection, Span, Store, archive::Archive,
    },
};

const POLL: Duration = Duration::from_millis(20);

pub enum Source {
    Store(Box<Store>),
    Daemon(Client),
    Export(Box<Archive>),
}

impl Source {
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

    pub fn downtimes(&mut self) -> Result<Vec<Downtime>> {
        match self {
            Self::Store(store) => store.downtimes(),
            Self::Daemon(client) => client.ask(Request::Downtimes),
            Self::Export(_) => Ok(Vec::new()),
        }
    }

    /// The index's rows, and the sessions that must be read for the rest of the answer.
    pub fn query<T: DeserializeOwned>(&mut self, query: Query) -> Result<(Vec<T>, Vec<Listing>)> {
        let encoded = match self {
            Self::Store(store) => store.answer(&query, None)?,
            Self::Export(archive) => return Ok((Vec::new(), vec![archive.listing.clone()])),
            Self::Daemon(client) => {
                let mut bytes = vec![0; client.ask(Request::Query(query))?];
                client.read_attached(&mut bytes)?;
                bytes
            }
        };
        let Answer { rows, unindexed: also } = serde_json::from_slice(&encoded)?;
        let rest = if also.is_empty() {
            Vec::new()
        } else {
            self.sessions(Selection { after: i64::MAX, also, ..Selection::default() })?
        };
        Ok((rows, rest))
    }

    /// Whether the listing's summary is the one that was stored with the records. An export has none.
    pub fn has_summary_of(&self, session: &Listing) -> bool {
        !matches!(self, Self::Export(_)) && session.is_sealed
    }

    /// Finds a session by the start of its id, or else the newest.
    pub fn find(&mut self, id: Option<&str>) -> Result<Listing> {
        let mut sessions = self.sessions(Selection::starting_with(id.unwrap_or_default()))?;
        match (sessions.pop(), id) {
            (None, None) => bail!("there are no sessions yet"),
            (None, Some(id)) => Err(anyhow!("there is no session `{}`", Escaped(id))
                .hint("`observer sessions` lists them; --store names another store.")),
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
                // Its recorder makes a lost store again, and until then there is no news.
                if !store.is_in_place()
                    && let Ok(new) = Store::open(&store.folder)
                {
                    **store = new;
                    return Ok(u64::MAX);
                }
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
            Self::Store(store) => (&**store).batches(session, span),
            Self::Export(archive) => archive.batches(session, span),
            Self::Daemon(client) => client.ask(Request::Batches { session: session.into(), span }),
        }
    }
}
