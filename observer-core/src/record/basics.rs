//! Numbers and small types that every record uses.

use std::collections::BTreeMap;

use crate::name::Name;

/// The version of the store and of the JSON Lines export.
pub const FORMAT: u32 = 2;

/// Nanoseconds on `CLOCK_BOOTTIME`.
pub type Time = u64;
pub const SECOND: Time = 1_000_000_000;

/// Counts from 1 within a session and those that continue it.
pub type CallNumber = u32;

/// Folders and files that rules refer to as `{name}`.
pub type Places = BTreeMap<String, Vec<Name>>;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Symbolic links, by where they really are, and the real paths that they lead to.
pub type Links = BTreeMap<Name, Name>;

/// Stores [`Links`] as a list of pairs, since a key in JSON cannot hold every name.
pub(super) mod link_pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{Links, Name};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Pairs(Vec<(Name, Name)>),
        Format1(Links),
    }

    pub fn serialize<S: Serializer>(links: &Links, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(links)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Links, D::Error> {
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Pairs(pairs) => pairs.into_iter().collect(),
            Stored::Format1(links) => links,
        })
    }
}
