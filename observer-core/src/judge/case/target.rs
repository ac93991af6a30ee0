//! One thing that an effect did: an act, and the file or host that it was done to.

use std::{iter, net::SocketAddr};

use super::index::{Clues, Index, Shortlist};
use crate::{
    judge::{memory::Age, text::address_target},
    name::Name,
    record::{Act, CallNumber, File},
};

#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Target {
    pub act: Act,
    /// A path, a socket's name, or a host's address as text.
    pub name: Name,
    /// The target's other paths: outside its container, and through links among the policy's places.
    pub aliases: Vec<Name>,
    /// The rules that could be about the target.
    pub shortlist: Shortlist,
    pub clues: Clues,
    pub address: Option<SocketAddr>,
    pub age: Age,
    /// The ages of the folders above, by their lengths. They are noted only if a rule may ask.
    pub folder_ages: Vec<(usize, Age)>,
    /// The refused call that asked for the same.
    pub refusal: Option<CallNumber>,
    /// The refused call that asked to delete the file that is written.
    pub refused_delete: Option<CallNumber>,
    /// The session has written the file. It is noted only for a change of mode.
    pub was_written: bool,
    /// The conversation made its folder. It is noted only under a command that cannot be undone.
    pub is_in_own_folder: bool,
    pub is_folder: bool,
    /// The file is a container's own.
    pub is_container_only: bool,
}

impl Target {
    /// `in_container` is the file, if its path is as a container has it.
    pub fn of_path(
        act: Act,
        name: &Name,
        age: Age,
        in_container: Option<&File>,
        index: &Index,
    ) -> Self {
        let outer = in_container.map_or(Some(name), |file| file.host.as_ref());
        let aliases = outer.into_iter().flat_map(|outer| index.agent.aliases_of(outer));
        let aliases: Vec<_> =
            aliases.chain(in_container.and_then(|file| file.host.clone())).collect();
        let (shortlist, clues) = index.shortlist(act, name, &aliases);
        Self {
            act,
            name: name.clone(),
            shortlist,
            clues,
            aliases,
            address: None,
            age,
            folder_ages: Vec::new(),
            refusal: None,
            refused_delete: None,
            was_written: false,
            is_in_own_folder: false,
            is_folder: false,
            is_container_only: outer.is_none(),
        }
    }

    pub fn of_address(act: Act, address: SocketAddr, index: &Index) -> Self {
        Self {
            act,
            name: address_target(address),
            shortlist: index.all_about(act).clone(),
            clues: Clues::new(),
            aliases: Vec::new(),
            address: Some(address),
            age: Age::Older,
            folder_ages: Vec::new(),
            refusal: None,
            refused_delete: None,
            was_written: false,
            is_in_own_folder: false,
            is_folder: false,
            is_container_only: false,
        }
    }

    /// The same act, done to the folder that the first `length` bytes of the path name.
    pub fn folder_above(&self, length: usize, index: &Index) -> Self {
        let age =
            self.folder_ages.iter().find(|(own, _)| *own == length).map_or(Age::Older, |own| own.1);
        Self::of_path(self.act, &self.name[..length].into(), age, None, index)
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> + Clone {
        iter::once(&self.name).chain(&self.aliases)
    }

    pub fn is_older(&self) -> bool {
        !matches!(self.age, Age::New(_))
    }
}
