//! The content of losses, from when they are told of until the daemon has fetched it.

use std::{
    io::{self, Write},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use hashbrown::HashMap;
use observer_core::{
    kept::Item,
    record::{SECOND, Time},
};

use super::{held::Held, salvage::Piece};
use crate::system::clock;

/// The daemon may never have heard of one, if it had stopped waiting for the answer.
const PATIENCE: Time = 600 * SECOND;

/// For each item, what has its content.
type Contents = Arc<[Option<Arc<Held>>]>;

/// Each by its id, which is when it was made.
#[derive(Default)]
pub struct Parcels(Mutex<HashMap<Time, Contents>>);

impl Parcels {
    fn all(&self) -> MutexGuard<'_, HashMap<Time, Contents>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if there are no pieces.
    pub fn add(&self, pieces: Vec<Piece>) -> Option<(u64, Vec<Item>)> {
        let (items, held): (Vec<_>, Vec<_>) =
            pieces.into_iter().map(|own| (own.item, own.held)).unzip();
        let mut all = self.all();
        let now = clock::now();
        all.retain(|made, _| made + PATIENCE > now);
        let id = (now..Time::MAX).find(|id| !all.contains_key(id)).filter(|_| !items.is_empty())?;
        all.insert(id, held.into());
        Some((id, items))
    }

    pub fn release(&self, id: u64) {
        let released = self.all().remove(&id);
        // To close a deleted file can take long.
        std::thread::Builder::new().spawn(move || drop(released)).ok();
    }

    /// Writes the content of each of those items, and after it a byte that is 1 if the content is right.
    pub fn send(&self, id: u64, items: &[usize], out: &mut impl Write) -> io::Result<()> {
        let parcel = self.all().get(&id).cloned().ok_or(io::ErrorKind::NotFound)?;
        for item in items {
            let held = parcel.get(*item).and_then(Option::as_ref).ok_or(io::ErrorKind::NotFound)?;
            let is_right = held.write_to(out)?;
            out.write_all(&[is_right.into()])?;
        }
        Ok(())
    }
}
