//! The host names that resolvers told the tree, and that it asked the agent's proxy for.

use std::net::IpAddr;

use hashbrown::{HashMap, HashSet};

use crate::record::{Answer, RequestedHost};

const MAX_ADDRESSES: usize = 16 * 1024;
const MAX_NAMES_OF_ADDRESS: usize = 8;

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
    pub fn of(
        &self,
        address: IpAddr,
        requested: Option<&RequestedHost>,
        is_proxy: bool,
    ) -> Vec<String> {
        let resolved = self.names.get(&address).cloned().unwrap_or_default();
        match requested {
            Some(RequestedHost::ProxyRequest(name)) if is_proxy => vec![name.clone()],
            Some(RequestedHost::ServerName(name))
                if resolved.contains(name) || (resolved.is_empty() && !self.was_resolved(name)) =>
            {
                vec![name.clone()]
            }
            _ => resolved,
        }
    }
}
