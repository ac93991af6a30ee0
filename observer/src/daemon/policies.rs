//! The policy of a session: the daemon's, under its user's own file. Making one is slow.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use observer_core::{
    policy::{Policy, PolicyFile},
    record::PolicyText,
};

#[derive(Clone, Default)]
pub struct SessionPolicy {
    pub rules: Arc<Policy>,
    pub text: Arc<PolicyText>,
    /// Not known of a session that was taken up, until its agent reports again.
    pub layer: Option<UserLayer>,
}

/// The user's part of a policy.
#[derive(Clone, Default)]
pub struct UserLayer {
    /// Where their file is, or would be.
    pub path: Option<PathBuf>,
    pub file: Option<Arc<PolicyFile>>,
}

/// The policy for a new session, and the mistake that kept the user's own file out of it.
pub type ChosenPolicy = (SessionPolicy, Option<anyhow::Error>);

impl SessionPolicy {
    pub fn new(rules: Policy) -> Result<Self> {
        let layer = Some(UserLayer::default());
        Ok(Self { text: Arc::new(rules.to_text()?), rules: Arc::new(rules), layer })
    }

    pub fn under(&self, layer: UserLayer) -> Result<Self> {
        let own = match &layer.file {
            Some(file) => Self::new(Policy::clone(&self.rules).under(Some(file))?)?,
            None => self.clone(),
        };
        Ok(Self { layer: Some(layer), ..own })
    }

    pub fn path(&self) -> Option<&PathBuf> {
        self.layer.as_ref()?.path.as_ref()
    }

    pub fn file(&self) -> Option<&PolicyFile> {
        self.layer.as_ref()?.file.as_deref()
    }
}
