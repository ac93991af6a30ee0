//! A record as it leaves the ring, before the links in its paths are followed.

use std::sync::Arc;

use observer_core::{name::Name, record::Record};

use super::mounts::Container;

pub struct Event {
    pub record: Record,
    pub(super) unresolved: Vec<Unresolved>,
    /// The number of the process's mount namespace.
    pub(super) mounts: u32,
    pub(super) container: Option<Arc<Container>>,
}

/// A path that the kernel gave only as text. The record has it as it is spelt.
pub struct Unresolved {
    pub field: Field,
    /// The real folder from which `text` leads.
    pub start: Name,
    pub text: Name,
    pub last: Last,
}

/// Which of an effect's paths.
#[derive(Clone, Copy)]
pub enum Field {
    File,
    /// A rename's old name, a hard link's original, a script or a socket.
    Other,
}

/// What to do if the last component is a link.
#[derive(Clone, Copy, PartialEq)]
pub enum Last {
    Keep,
    Follow,
}

impl From<Record> for Event {
    fn from(record: Record) -> Self {
        Self { record, unresolved: Vec::new(), mounts: 0, container: None }
    }
}
