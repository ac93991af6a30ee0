//! The policy of a session: the daemon's, under its user's own file. Making one is slow.

use std::sync::Arc;

use anyhow::Result;
use observer_core::{
    name::Name,
    policy::{Policy, PolicyFile},
    record::PolicyText,
};

use crate::system::policy_file;

#[derive(Clone, Default)]
pub struct SessionPolicy {
    pub rules: Arc<Policy>,
    pub text: Arc<PolicyText>,
    /// The user's.
    pub file: Option<Name>,
}

impl SessionPolicy {
    pub fn new(rules: Policy, file: Option<Name>) -> Result<Self> {
        Ok(Self { text: Arc::new(rules.to_text()?), rules: Arc::new(rules), file })
    }

    pub fn under(&self, file: Option<&PolicyFile>) -> Result<Self> {
        let Some(file) = file else { return Ok(self.clone()) };
        Self::new(Policy::clone(&self.rules).under(Some(file))?, Some(Name::of(&file.path)))
    }

    pub fn under_file_in(&self, home: Option<&Name>, user: u32) -> Result<Self> {
        let file =
            home.map_or(Ok(None), |home| policy_file::file_owned_by(home.as_path(), user))?;
        self.under(file.as_ref())
    }

    pub fn with_accepted(&self, entry: &str) -> Result<Self> {
        Self::new(Policy::clone(&self.rules).with("the accepted entry", entry)?, self.file.clone())
    }
}
