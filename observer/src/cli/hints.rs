//! Advice for failures of the store and the sensor, which know nothing of flags or of sudo.

use std::{
    io::{self, ErrorKind},
    path::Path,
};

use anyhow::{Error, anyhow};
use observer_core::hint::Hint;

use crate::{
    sensor::{self, preflight},
    store::{self, archive::Unusable},
};

pub const START_DAEMON: &str = "Start it with `sudo systemctl start observer`.";

pub fn for_store(error: Error) -> Error {
    let hint = match error.downcast_ref().map(io::Error::kind) {
        Some(ErrorKind::NotADirectory) => {
            "--store takes a folder. Give an export in place of the session."
        }
        Some(ErrorKind::NotFound) => "`observer run` makes one; --store names another.",
        Some(ErrorKind::PermissionDenied) => "If root recorded it, use sudo.",
        _ => return error,
    };
    error.hint(hint)
}

/// The default store could not be opened either.
pub fn for_no_daemon(error: &Error) -> Error {
    let is_absent = error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::NotFound);
    let cause = if is_absent { String::new() } else { format!(", and {error:#}") };
    let error = anyhow!("the daemon is not running{cause}").hint(START_DAEMON);
    if Path::new(store::SYSTEM_FOLDER).exists() && !nix::unistd::geteuid().is_root() {
        error.hint("To read what was recorded before, use sudo.")
    } else {
        error.hint("`observer run` watches one command without it; --store names another store.")
    }
}

pub fn for_export(error: Error) -> Error {
    let hint = match error.downcast_ref() {
        Some(Unusable::Damaged { .. }) => {
            "`observer verify` names the first record or line at fault."
        }
        Some(Unusable::WithoutRecords { .. }) => {
            "Export the session with no filter, --policy or --rejudge."
        }
        Some(Unusable::OtherKindOfFile) => "`observer export --format jsonl` writes one.",
        None => return error,
    };
    error.hint(hint)
}

pub fn for_privilege(error: Error) -> Error {
    error.hint("Run it again with sudo. A command that it starts will still run as you.")
}

pub fn for_sensor(error: Error, settings: sensor::Settings) -> Error {
    match preflight::kernel().and(preflight::btf()).map(|()| preflight::privilege()) {
        Ok(Err(_)) => for_privilege(error),
        Ok(Ok(())) if settings.sensor.is_some() => error.hint("Leave out --sensor."),
        _ => error,
    }
}
