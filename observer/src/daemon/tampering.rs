//! Which watched processes have touched a policy file, so that their edit is not taken for a person's.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::{HashMap, HashSet};
use observer_core::{
    name::Name,
    record::{Action, Created, Effect, File, Time},
};

use crate::system::process::Entry;

/// Past this many at one place, the earliest are let go. The latest still mark the edit.
const MAX_PROCESSES: usize = 64;

pub type Places = Arc<HashSet<Name>>;

/// Every session's thread tells it of effects.
#[derive(Default)]
pub struct Tampering {
    places: Mutex<Places>,
    touches: Mutex<HashMap<Name, Vec<Touch>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Touch {
    /// The process with this id and start can go on writing for as long as it lives.
    Process(u32, Time),
    /// Any later process can write through the link.
    HardLink,
}

fn locked<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Touch {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Process(pid, start) if !Entry::of(pid).is_some_and(|own| own.started_at(start)))
    }
}

impl Tampering {
    pub fn places(&self) -> Places {
        locked(&self.places).clone()
    }

    pub fn set_places(&self, places: HashSet<Name>) {
        locked(&self.touches).retain(|place, _| places.contains(place));
        *locked(&self.places) = Arc::new(places);
    }

    pub fn note(&self, effect: &Effect, places: &Places) {
        let process = Touch::Process(effect.actor.pid, effect.actor.start);
        let add = |path: &Name, touch| {
            if places.contains(path) {
                let mut touches = locked(&self.touches);
                let known = touches.entry(path.clone()).or_default();
                known.retain(|other| *other != touch);
                if known.len() >= MAX_PROCESSES {
                    known.retain(|other| *other == Touch::HardLink);
                }
                known.push(touch);
            }
        };
        let changed = |file: &File| add(file.outer_path(), process);
        match &effect.action {
            _ if effect.errno != 0 => {}
            Action::Create { what: Created::Folder, .. } => {}
            Action::Rename { file, from, .. } => [file, from].into_iter().for_each(changed),
            Action::Create { file, what: Created::Link, target: Some(original) } => {
                changed(file);
                add(original, Touch::HardLink);
                add(original, process);
            }
            action => action.changed_file().into_iter().for_each(changed),
        }
    }

    pub fn at(&self, places: &[Name]) -> Vec<Touch> {
        let touches = locked(&self.touches);
        places.iter().filter_map(|place| touches.get(place)).flatten().copied().collect()
    }

    pub fn forget(&self, places: &[Name], over: &[Touch]) {
        let mut touches = locked(&self.touches);
        for place in places {
            if let Some(known) = touches.get_mut(place) {
                known.retain(|touch| !over.contains(touch));
            }
        }
    }
}
