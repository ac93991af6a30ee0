//! Reads the text of policy files, and lays one over another.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::{
    flaw::{self, Flaw},
    tables::Policy,
};
use crate::{name::Escaped, record::PolicyText};

#[derive(Clone, Serialize, Deserialize)]
pub struct PolicyFile {
    pub path: PathBuf,
    pub text: String,
}

impl Policy {
    /// The policy that these files make, by name and text, with nothing marked as the user's.
    pub fn built_from<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let mut files = files.into_iter();
        let policy =
            files.try_fold(Self::default(), |policy, (name, text)| policy.with(name, text))?;
        Ok(Self { changed: BTreeMap::new(), ..policy })
    }

    pub fn to_text(&self) -> Result<PolicyText> {
        Ok(PolicyText { text: self.to_toml()?, changed: self.changed.clone() })
    }

    pub fn from_text(stored: &PolicyText) -> Result<Self> {
        Ok(Self { changed: stored.changed.clone(), ..toml::from_str(&stored.text)? })
    }

    pub fn under(self, file: Option<&PolicyFile>) -> Result<Self> {
        match file {
            Some(file) => self.with(&file.path.display().to_string(), &file.text),
            None => Ok(self),
        }
    }

    /// An entry of `text` replaces the one with its id.
    pub fn with(mut self, file: &str, text: &str) -> Result<Self> {
        let mistake = |offset: usize, cause: &str| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            anyhow!("{file}:{line}: {}", Escaped(cause))
        };
        let located = |flaw: Flaw| mistake(flaw.offset_in(text).unwrap_or(0), &flaw.cause);
        let layer: Self = toml::from_str(text)
            .map_err(|error| mistake(error.span().map_or(0, |span| span.start), error.message()))?;

        if let Some(flaw) = flaw::before_merging(&self, &layer) {
            return Err(located(flaw));
        }

        let known: HashSet<_> = self.ids().collect();
        let changed =
            layer.ids().filter(|id| !known.contains(id) || self.entry(id) != layer.entry(id));
        let changed: Vec<_> = changed.map(|id| (id.to_owned(), known.contains(id))).collect();
        self.changed.retain(|id, _| !layer.remove.contains(id));
        for (id, was_known) in changed {
            self.changed.entry(id).or_insert(was_known);
        }
        let replaced: HashSet<_> =
            layer.ids().chain(layer.remove.iter().map(String::as_str)).collect();
        for (ours, theirs) in [
            (&mut self.housekeeping, &layer.housekeeping),
            (&mut self.protected, &layer.protected),
            (&mut self.permitted, &layer.permitted),
            (&mut self.routine, &layer.routine),
            (&mut self.handoff, &layer.handoff),
            (&mut self.relay, &layer.relay),
            (&mut self.system, &layer.system),
            (&mut self.data, &layer.data),
            (&mut self.secret, &layer.secret),
            (&mut self.irreversible, &layer.irreversible),
        ] {
            overlay(ours, theirs, |rule| replaced.contains(&*rule.id));
        }
        overlay(&mut self.program, &layer.program, |program| replaced.contains(&*program.id));
        overlay(&mut self.helper, &layer.helper, |helper| replaced.contains(&*helper.id));
        overlay(&mut self.launcher, &layer.launcher, |launcher| replaced.contains(&*launcher.id));
        self.require = layer.require.or(self.require);
        self.offline = layer.offline.or(self.offline);
        self.keep = layer.keep.or(self.keep);
        self.notify = layer.notify.or(self.notify);
        self.remove.extend(layer.remove.iter().cloned());

        match layer.rules().find_map(|rule| flaw::in_rule(&self, rule)) {
            Some(flaw) => Err(located(flaw)),
            None => Ok(self),
        }
    }
}

fn overlay<T>(ours: &mut Vec<Arc<T>>, theirs: &[Arc<T>], is_replaced: impl Fn(&T) -> bool) {
    ours.retain(|entry| !is_replaced(entry));
    ours.extend_from_slice(theirs);
}
