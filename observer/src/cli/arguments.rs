//! The arguments that the reading commands share.

use std::path::{Path, PathBuf};

use anyhow::Result;
use observer_core::{name::Name, record::Severity, summary::Summary};

use super::{exit::FAILED_CHECK, hints, messages::say};
use crate::{
    adapters::built_in_policy,
    client::Client,
    store::{self, Listing, Store},
    system::policy_file,
    view::{reader::Verdicts, source::Source},
};

#[derive(Default, clap::Args)]
pub struct Place {
    /// The store to use [default: ask the daemon; with none up, /var/lib/observer for root]
    #[arg(long, value_name = "DIR")]
    pub store: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Judging {
    #[command(flatten)]
    pub place: Place,
    /// Judge again with this file over the built-in rules; the stored session does not change
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Judge again with this observer and the session's own policy, in place of what was found then
    #[arg(long)]
    rejudge: bool,
}

#[derive(clap::Args)]
pub struct Which {
    /// Its id or the start of it, or a JSON Lines export of it [default: the newest]
    session: Option<PathBuf>,
    /// The session, as `tail` takes it
    #[arg(long = "session", value_name = "ID", conflicts_with = "session")]
    flagged: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct FailOn {
    /// Exit with 3 if there is a finding this severe, or a gap
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
}

impl Place {
    /// With no folder given, asks the daemon if one is up, and else opens the default store.
    pub fn open(&self) -> Result<Source> {
        if self.store.is_some() {
            return self.open_files();
        }
        if let Some(daemon) = Client::to_daemon()? {
            return Ok(Source::Daemon(daemon));
        }
        let folder = store::default_folder();
        let store = Store::open(&folder).map_err(|error| hints::for_no_daemon(&error))?;
        say(format_args!("the daemon is not running; reading {}", folder.display()));
        Ok(Source::Store(Box::new(store)))
    }

    pub fn open_files(&self) -> Result<Source> {
        let folder = self.store.clone().unwrap_or_else(store::default_folder);
        Store::open(&folder).map(Box::new).map(Source::Store).map_err(hints::for_store)
    }

    /// An export, if one is given, takes the place of the store.
    pub fn open_unless(&self, export: Option<&Path>) -> Result<Source> {
        export.map_or_else(|| self.open(), |file| Source::export(file).map_err(hints::for_export))
    }
}

impl Which {
    pub fn given(&self) -> Option<&Path> {
        self.session.as_deref().or(self.flagged.as_deref())
    }

    /// A file is told from an id by its form alone: an agent could leave a file named like its session.
    pub fn file(&self) -> Option<&Path> {
        self.given().filter(|given| !given.to_str().is_some_and(store::could_be_id))
    }

    pub fn open(&self, place: &Place) -> Result<(Source, Listing)> {
        let id = self.given().filter(|_| self.file().is_none()).and_then(Path::to_str);
        let mut source = place.open_unless(self.file())?;
        let session = source.find(id)?;
        Ok((source, session))
    }
}

impl FailOn {
    pub fn status(&self, summary: &Summary) -> u8 {
        if self.fail_on.is_some_and(|threshold| summary.fails_on(threshold)) {
            FAILED_CHECK
        } else {
            0
        }
    }
}

impl Judging {
    pub fn verdicts(&self) -> Result<Verdicts> {
        match &self.policy {
            Some(path) => {
                let file = policy_file::read(path)?;
                Verdicts::under_policy(Name::of(&file.path), built_in_policy()?.under(Some(&file))?)
            }
            None if self.rejudge => Ok(Verdicts::Rejudged),
            None => Ok(Verdicts::AsFound),
        }
    }
}
