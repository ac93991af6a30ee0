//! Reads a session's kept content, from the store's files or through the daemon.

use std::{
    cell::RefCell,
    io::{self, BufReader, Read, Seek, SeekFrom},
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};

use hashbrown::HashSet;
use observer_core::record::{Keeping, Step};

use super::wanted::Wanted;
use crate::{
    client::{
        Client,
        request::{PORTION, Portion, Request},
    },
    store::{self, BundleName, Entry, Shelf},
    view::source::Source,
};

/// For a copy that was promised to be begun, and for one that has begun to end.
const PATIENCE: [Duration; 2] = [Duration::from_secs(2), Duration::from_mins(2)];

pub trait Content: Read + Seek {}

impl<T: Read + Seek> Content for T {}

#[derive(Default)]
pub struct Bundles {
    /// Each after the position of its file.
    pub entries: Vec<(usize, Entry)>,
    files: Vec<(BundleName, Box<dyn Content>)>,
}

enum Supplier {
    Shelf(Shelf),
    Daemon(Rc<RefCell<Client>>),
}

/// A bundle that the daemon hands over in portions.
struct Remote {
    daemon: Rc<RefCell<Client>>,
    session: String,
    name: BundleName,
    length: Option<u64>,
    position: u64,
    /// The latest portion, after its offset.
    portion: (u64, Vec<u8>),
}

impl Remote {
    fn fetch(&mut self) -> Result<()> {
        let request = Request::Portion {
            session: self.session.clone(),
            name: self.name,
            offset: self.position,
        };
        let mut daemon = self.daemon.borrow_mut();
        let Portion { length, bytes } = daemon.ask(request)?;
        self.portion = (self.position, vec![0; bytes.min(PORTION)]);
        let read = daemon.read_attached(&mut self.portion.1);
        if read.is_err() || *self.length.get_or_insert(length) != length {
            self.portion.1.clear();
            bail!("what is kept has changed meanwhile, or the daemon has stopped");
        }
        Ok(())
    }

    fn at_hand(&self) -> &[u8] {
        let skipped =
            self.position.checked_sub(self.portion.0).and_then(|own| usize::try_from(own).ok());
        skipped.and_then(|skipped| self.portion.1.get(skipped..)).unwrap_or_default()
    }
}

impl Read for Remote {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.at_hand().is_empty() {
            self.fetch().map_err(io::Error::other)?;
        }
        let count = self.at_hand().read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Remote {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.length.and_then(|length| length.checked_add_signed(step)),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl Supplier {
    fn names(&self, Wanted { session, .. }: &Wanted) -> Result<Vec<BundleName>> {
        match self {
            Self::Shelf(shelf) => Ok(shelf.names(session.user, &session.id)),
            Self::Daemon(daemon) => {
                daemon.borrow_mut().ask(Request::Bundles { session: session.id.clone() })
            }
        }
    }

    fn open(&self, Wanted { session, .. }: &Wanted, name: BundleName) -> Result<Box<dyn Content>> {
        match self {
            Self::Shelf(shelf) => {
                let file = shelf.open(session.user, &session.id, name)?;
                Ok(Box::new(BufReader::with_capacity(64 << 10, file)))
            }
            Self::Daemon(daemon) => {
                let (daemon, session) = (daemon.clone(), session.id.clone());
                // Past its end there is nothing to hand over but its length.
                let mut remote = Remote {
                    daemon,
                    session,
                    name,
                    length: None,
                    position: u64::MAX,
                    portion: (0, Vec::new()),
                };
                remote.fetch()?;
                Ok(Box::new(remote))
            }
        }
    }
}

impl Bundles {
    /// Those that bear on what is wanted. It waits for any that an open session is still writing.
    pub fn open(source: &Source, wanted: &Wanted) -> Result<Self> {
        let supplier = match source {
            Source::Store(store) => Supplier::Shelf(Shelf::of(&store.folder)),
            Source::Daemon(daemon) => {
                let own = Client::connect(&daemon.socket)?.context("the daemon has stopped")?;
                Supplier::Daemon(Rc::new(own.into()))
            }
            Source::Export(_) => bail!("an export has no kept content"),
        };
        let (mut bundles, mut busy_at) = (Self::default(), Instant::now());
        let deadline = busy_at + PATIENCE[1];
        loop {
            let names = supplier.names(wanted)?;
            for name in names.iter().filter(|name| !name.is_draft) {
                bundles.add(&supplier, wanted, *name)?;
            }
            let is_busy = names.iter().any(|name| name.is_draft);
            busy_at = if is_busy { Instant::now() } else { busy_at };
            let has_waited = busy_at.elapsed() > PATIENCE[0] || Instant::now() > deadline;
            if !wanted.session.is_running || has_waited || bundles.has_all(wanted) {
                bundles.entries.sort_by_key(|(file, _)| bundles.files[*file].0.first);
                return Ok(bundles);
            }
            thread::sleep(Duration::from_millis(10));
        }
    }

    fn add(&mut self, supplier: &Supplier, wanted: &Wanted, name: BundleName) -> Result<()> {
        let is_wanted = name.first <= name.last
            && wanted.removals.range(name.first..=name.last).next().is_some();
        // What a sweep has yet to remove is not to be had either.
        let is_over = name.is_brief && wanted.session.summary.finished;
        if is_wanted && !is_over && self.files.iter().all(|(known, _)| *known != name) {
            let mut file = supplier.open(wanted, name)?;
            let entries = store::manifest(&mut *file)?;
            self.entries.extend(entries.into_iter().map(|entry| (self.files.len(), entry)));
            self.files.push((name, file));
        }
        Ok(())
    }

    fn has_all(&self, wanted: &Wanted) -> bool {
        let found: HashSet<_> = self.entries.iter().map(|(_, entry)| entry.item.effect).collect();
        wanted.removals.iter().all(|(effect, removal)| {
            removal.loss.as_ref().is_none_or(|loss| loss.copy != Some(Keeping::Kept))
                || found.contains(effect)
                || [Step::NotStored, Step::Forgotten]
                    .iter()
                    .any(|step| wanted.has_met(*effect, *step))
        })
    }

    /// That file, at that offset.
    pub fn content(&mut self, (file, offset): (usize, u64)) -> Result<&mut dyn Content> {
        let content = &mut *self.files.get_mut(file).context("no content is kept")?.1;
        let step = i64::try_from(offset)? - i64::try_from(content.stream_position()?)?;
        content.seek_relative(step)?;
        Ok(content)
    }
}
