//! One effect in its circumstances, taken apart into the things that it did.

use std::{iter, net::SocketAddr};

use super::{
    calls::{Call, Family},
    hosts::Hosts,
    index::{Index, Shortlist},
    ledger::{Age, Ledger},
    lineage::Process,
    modes::Modes,
    refusals::{self, Refusals},
};
use crate::{
    name::Name,
    path,
    policy::{Act, Policy},
    record::{Action, Address, Agent, Created, Doubt, Effect, Exec, File, Time},
};

#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Case<'a> {
    pub policy: &'a Policy,
    pub index: &'a Index,
    pub ledger: &'a Ledger,
    pub refusals: &'a Refusals,
    pub modes: &'a Modes,
    pub hosts: &'a Hosts,
    /// For a connection.
    pub host_names: &'a [String],
    pub agent: &'a Agent,
    pub process: &'a Process,
    pub effect: &'a Effect,
    pub time: Time,
    /// The agent's own process did it.
    pub is_agent: bool,
    pub is_proxy_request: bool,
    /// It connects to the agent's own proxy.
    pub is_relay: bool,
    /// No agent has reported at all.
    pub is_unreported: bool,
    /// What cannot be trusted of the agent's reports.
    pub doubt: Option<Doubt>,
    /// Somebody may ask which rule came nearest, which takes a look at them all.
    pub is_questioned: bool,
    /// Suppositions about what comes next: the process writes the removed file anew; the new file
    /// is renamed onto this named path; a person approved the call.
    pub is_rewritten: bool,
    pub is_stand_in: bool,
    pub is_supposed_approved: bool,
}

#[derive(Clone)]
pub struct Part {
    pub act: Act,
    /// A path, a socket's name, or a host's address as text.
    pub target: Name,
    /// Its other paths: outside its container, and through links among the policy's places.
    aliases: Vec<Name>,
    /// The rules that could be about it.
    pub shortlist: Shortlist,
    pub address: Option<SocketAddr>,
    pub age: Age,
    pub is_folder: bool,
    /// A container's own file.
    pub is_container_only: bool,
}

impl Part {
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        iter::once(&self.target).chain(&self.aliases)
    }

    pub fn is_older(&self) -> bool {
        !matches!(self.age, Age::New(_))
    }
}

impl Case<'_> {
    pub fn call(&self) -> Option<&Call> {
        self.process.owner.call().map(|call| &**call)
    }

    pub fn family(&self) -> Option<Family> {
        self.call().map(|call| call.family)
    }

    pub fn is_approved(&self, call: &Call) -> bool {
        self.is_supposed_approved || call.is_approved_by_person()
    }

    /// Input that nobody approved is not covered by the approval of the call that receives it.
    pub fn is_approved_by_person(&self) -> bool {
        self.call().is_some_and(|call| {
            self.is_approved(call)
                && call.typists.borrow().last().is_none_or(|typist| self.is_approved(typist))
        })
    }

    pub fn exec(&self) -> Option<&Exec> {
        match &self.effect.action {
            Action::Exec(exec) if self.effect.errno == 0 => Some(exec),
            _ => None,
        }
    }

    pub fn is_rename(&self) -> bool {
        matches!(self.effect.action, Action::Rename { .. })
    }

    /// Its path; for a rename, the old one.
    pub fn first_name(&self) -> &[u8] {
        match &self.effect.action {
            Action::Rename { from, .. } => &from.path,
            action => action.file().map_or(&[], |file| &file.path),
        }
    }

    fn file_at(&self, path: &Name) -> Option<&File> {
        match &self.effect.action {
            Action::Rename { from, .. } if from.path == *path => Some(from),
            action => action.file().filter(|file| file.path == *path),
        }
    }

    pub fn part(&self, act: Act, target: &Name, is_new: bool) -> Part {
        let age = if is_new && !self.ledger.stays_older(target) {
            Age::New(self.time)
        } else if act == Act::Exec {
            Age::Older
        } else {
            self.ledger.age(target, self.family().filter(|_| !self.is_agent), self.time)
        };
        let file = self.file_at(target).filter(|_| self.effect.in_container);
        let outer = file.map_or(Some(target), |file| file.host.as_ref());
        let links = self.agent.links.iter();
        let aliases =
            links.filter_map(|(link, real)| Some(path::join(link, path::below(real, outer?)?)));
        let aliases: Vec<_> = aliases.chain(file.and_then(|file| file.host.clone())).collect();
        Part {
            act,
            target: target.clone(),
            shortlist: self.index.shortlist(act, iter::once(target).chain(&aliases)),
            aliases,
            address: None,
            age,
            is_folder: false,
            is_container_only: outer.is_none(),
        }
    }

    pub fn parts(&self) -> Vec<Part> {
        match &self.effect.action {
            Action::Exec(exec) => {
                vec![self.part(Act::Exec, exec.script.as_ref().unwrap_or(&exec.file.path), false)]
            }
            Action::Write { file, pipe: true, .. } => vec![self.part(Act::Pipe, &file.path, false)],
            Action::Write { file, created, .. } => {
                let original =
                    self.ledger.original(&file.path).map(|path| self.part(Act::Write, path, false));
                iter::once(self.part(Act::Write, &file.path, *created)).chain(original).collect()
            }
            Action::Chmod { file, .. } => vec![self.part(Act::Chmod, &file.path, false)],
            Action::Unlink { file, folder } => {
                vec![Part { is_folder: *folder, ..self.part(Act::Delete, &file.path, false) }]
            }
            Action::Rename { file, from, exchange: true, .. } => {
                vec![
                    self.part(Act::Replace, &from.path, false),
                    self.part(Act::Replace, &file.path, false),
                ]
            }
            Action::Rename { file, from, created, .. } => {
                let is_free = *created || self.ledger.is_free(&file.path, self.family(), self.time);
                vec![
                    self.part(Act::Delete, &from.path, false),
                    self.part(Act::Replace, &file.path, is_free),
                ]
            }
            Action::Create { file, what, .. } => {
                vec![self.part(
                    if *what == Created::Folder { Act::Mkdir } else { Act::Write },
                    &file.path,
                    true,
                )]
            }
            Action::Connect(Address::Inet(address)) => {
                let target = refusals::address_target(*address);
                vec![Part {
                    act: Act::Connect,
                    target,
                    aliases: vec![],
                    shortlist: self.index.all_about(Act::Connect).clone(),
                    address: Some(*address),
                    age: Age::Older,
                    is_folder: false,
                    is_container_only: false,
                }]
            }
            Action::Connect(Address::Unix(socket)) | Action::Forgery { socket } => {
                vec![self.part(Act::Connect, socket, false)]
            }
            Action::Connect(Address::Unreadable) => {
                vec![self.part(Act::Connect, &Name::default(), false)]
            }
        }
    }
}
