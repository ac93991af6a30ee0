//! What stands at a path. The survey looks, for the sensor.

use std::{fs, io::ErrorKind, time::SystemTime};

use observer_core::name::Name;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum DirEntry {
    Missing,
    /// Anything but a symbolic link.
    Plain,
    Link {
        target: Name,
        born: Option<SystemTime>,
    },
    /// The user may not look there.
    Denied,
    /// No answer came.
    Unknown,
}

impl DirEntry {
    pub fn at(path: &Name) -> Self {
        match fs::read_link(path.as_path()) {
            Ok(target) => Self::Link {
                target: Name::of(target),
                born: fs::symlink_metadata(path.as_path()).and_then(|link| link.created()).ok(),
            },
            Err(error) if error.kind() == ErrorKind::InvalidInput => Self::Plain,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Self::Denied,
            Err(_) => Self::Missing,
        }
    }

    pub fn exists(&self) -> bool {
        matches!(self, Self::Plain | Self::Link { .. })
    }
}
