//! A whole tree as it stood: what a call names for removal, or a repository's own folder.

use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use git2::Oid;
use observer_core::{name::Name, record::Time};

use super::{content::Stamp, held::Held};

/// It may be read while it is still being taken.
#[derive(Default)]
pub struct Snapshot(Mutex<BTreeMap<Name, Arc<Held>>>);

/// A repository's `.git`, held against a removal that no call names.
pub struct HeldHistory {
    pub files: Arc<Snapshot>,
    pub head: Option<Oid>,
    pub taken: Time,
    /// Of the few entries that most changes to a repository touch.
    pub signature: Vec<Option<Stamp>>,
    /// When its commits were first found to be gone.
    pub missed_since: Option<Time>,
}

impl Snapshot {
    fn entries(&self) -> MutexGuard<'_, BTreeMap<Name, Arc<Held>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns how many it has now.
    pub fn add(&self, path: Name, held: Arc<Held>) -> usize {
        let mut entries = self.entries();
        entries.insert(path, held);
        entries.len()
    }

    pub fn get(&self, path: &[u8]) -> Option<Arc<Held>> {
        self.entries().get(path).cloned()
    }

    /// Those in the folder, and the folder itself.
    pub fn within(&self, folder: &[u8]) -> Vec<(Name, Arc<Held>)> {
        let (entries, start) = (self.entries(), [folder, b"/"].concat());
        let after = entries.range::<[u8], _>((Bound::Included(&*start), Bound::Unbounded));
        let inside = after.take_while(|(path, _)| path.starts_with(&start));
        let all = entries.get_key_value(folder).into_iter().chain(inside);
        all.map(|(path, held)| (path.clone(), held.clone())).collect()
    }
}
