//! Host names: what resolvers told the tree, and connections that wait to be known by theirs.

use std::{collections::BTreeMap, net::IpAddr};

use hashbrown::{HashMap, HashSet};

use super::effects::Sighting;
use crate::record::{Answer, Greeting, SECOND, Time};

const MAX_ADDRESSES: usize = 16 * 1024;
const MAX_NAMES_OF_ADDRESS: usize = 8;
const MAX_DIALING: usize = 1024;
const PATIENCE: Time = 2 * SECOND;

#[derive(Default)]
pub struct Hosts {
    names: HashMap<IpAddr, Vec<String>>,
    resolved: HashSet<String>,
    relayed: HashSet<String>,
}

impl Hosts {
    pub fn note(&mut self, answer: &Answer) {
        if self.names.len().max(self.resolved.len()) >= MAX_ADDRESSES {
            *self = Self::default();
        }
        self.resolved.insert(answer.name.clone());
        for address in &answer.addresses {
            let names = self.names.entry(*address).or_default();
            names.retain(|name| *name != answer.name);
            names.truncate(MAX_NAMES_OF_ADDRESS - 1);
            names.insert(0, answer.name.clone());
        }
    }

    pub fn note_relayed(&mut self, name: &str) {
        if self.relayed.len() >= MAX_ADDRESSES {
            self.relayed.clear();
        }
        self.relayed.insert(name.into());
    }

    pub fn was_relayed(&self, address: IpAddr, names: &[String]) -> bool {
        names.iter().chain([&address.to_string()]).any(|name| self.relayed.contains(name))
    }

    pub fn was_resolved(&self, name: &str) -> bool {
        self.resolved.contains(name)
    }

    /// A process can claim any name, so its claim counts only where no resolver said otherwise.
    pub fn of(&self, address: IpAddr, greeting: Option<&Greeting>, is_proxy: bool) -> Vec<String> {
        let resolved = self.names.get(&address).cloned().unwrap_or_default();
        match greeting {
            Some(Greeting::ProxyRequest(name)) if is_proxy => vec![name.clone()],
            Some(Greeting::ServerName(name))
                if resolved.contains(name) || (resolved.is_empty() && !self.was_resolved(name)) =>
            {
                vec![name.clone()]
            }
            _ => resolved,
        }
    }
}

/// Connections whose result or first bytes are still to come, by the time that they began.
#[derive(Default)]
pub struct Dialing(BTreeMap<(Time, u64), Sighting>);

impl Dialing {
    pub fn add(&mut self, sighting: Sighting) {
        self.0.insert((sighting.time, sighting.number), sighting);
    }

    pub fn take(&mut self, began: Time) -> Option<Sighting> {
        let key = *self.0.range((began, 0)..=(began, u64::MAX)).next()?.0;
        self.0.remove(&key)
    }

    pub fn take_all_of(&mut self, pid: u32) -> Vec<Sighting> {
        self.0
            .extract_if(.., |_, sighting| sighting.effect.actor.pid == pid)
            .map(|(_, sighting)| sighting)
            .collect()
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.0.keys().next().is_some_and(|(began, _)| {
            began.saturating_add(PATIENCE) <= now || self.0.len() > MAX_DIALING
        })
    }

    pub fn next_due(&mut self, now: Time) -> Option<Sighting> {
        self.is_due(now).then(|| self.0.pop_first())?.map(|(_, sighting)| sighting)
    }
}
