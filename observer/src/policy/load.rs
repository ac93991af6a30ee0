//! Reads policy files, and lays one over another.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Policy, Rule};
use crate::name::Inert;

const MAX_FILE: u64 = 1 << 20;
const BUILT_IN: [(&str, &str); 5] = [
    ("programs.toml", include_str!("../../policy/programs.toml")),
    ("protected.toml", include_str!("../../policy/protected.toml")),
    ("routine.toml", include_str!("../../policy/routine.toml")),
    ("tools.toml", include_str!("../../policy/tools.toml")),
    ("hermes.toml", include_str!("../../policy/hermes.toml")),
];

/// The user's own file, if they have one.
pub fn default_file(home: &Path) -> Option<PathBuf> {
    Some(home.join(".config/observer/policy.toml")).filter(|file| file.exists())
}

/// The text of a user's file.
pub fn read(file: &Path) -> Result<String> {
    let text = File::open(file).and_then(|file| io::read_to_string(file.take(MAX_FILE + 1)));
    let text =
        text.with_context(|| format!("cannot read the policy {} as UTF-8 text", file.display()))?;
    ensure!(
        text.len() as u64 <= MAX_FILE,
        "the policy {} is over the limit of 1 MiB",
        file.display()
    );
    Ok(text)
}

impl Policy {
    pub fn built_in() -> Result<Self> {
        BUILT_IN.iter().try_fold(Self::default(), |policy, (file, text)| policy.with(file, text))
    }

    /// The built-in policy, with the user's file over it.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let policy = Self::built_in()?;
        match file {
            Some(file) => policy.with(&file.display().to_string(), &read(file)?),
            None => Ok(policy),
        }
    }

    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(self)?)
    }

    /// An entry of `text` replaces the one with its id.
    pub fn with(mut self, file: &str, text: &str) -> Result<Self> {
        let mistake = |offset: usize, cause: &str| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            anyhow!("{file}:{line}: {}", Inert(cause))
        };
        let mistake_at = |word: &str, cause: String| {
            let quoted =
                ['"', '\''].iter().filter_map(|quote| text.rfind(&format!("{quote}{word}{quote}")));
            mistake(quoted.max().unwrap_or(0), &cause)
        };
        let layer: Self = toml::from_str(text)
            .map_err(|error| mistake(error.span().map_or(0, |span| span.start), error.message()))?;

        let known: HashSet<_> = self.ids().collect();
        if let Some(id) = layer.remove.iter().find(|id| !known.contains(id.as_str())) {
            return Err(mistake_at(
                id,
                format!("there is no `{id}` to remove; see `observer policy show`"),
            ));
        }
        let mut replaced = HashSet::new();
        if let Some(id) = layer.ids().find(|id| !replaced.insert(*id)) {
            return Err(mistake_at(id, format!("the id `{id}` is used twice")));
        }
        replaced.extend(layer.remove.iter().map(String::as_str));
        for (ours, theirs) in [
            (&mut self.housekeeping, &layer.housekeeping),
            (&mut self.protected, &layer.protected),
            (&mut self.routine, &layer.routine),
            (&mut self.handoff, &layer.handoff),
            (&mut self.system, &layer.system),
        ] {
            overlay(ours, theirs, |rule| replaced.contains(&*rule.id));
        }
        overlay(&mut self.program, &layer.program, |program| replaced.contains(&*program.id));
        overlay(&mut self.helper, &layer.helper, |helper| replaced.contains(&*helper.id));
        self.require = layer.require.or(self.require);
        self.remove.extend(layer.remove.iter().cloned());

        match layer.rules().find_map(|rule| self.flaw_in(rule)) {
            Some((word, cause)) => Err(mistake_at(word, cause)),
            None => Ok(self),
        }
    }

    /// Mistakes that would make a rule do nothing, with the word at fault.
    fn flaw_in<'a>(&self, rule: &'a Rule) -> Option<(&'a str, String)> {
        if rule.effects.is_empty() && rule.paths.is_empty() && rule.hosts.is_empty() {
            return Some((
                &rule.id,
                format!("`{}` covers nothing: give it paths, hosts or effects", rule.id),
            ));
        }
        let is_protection = |id: &String| {
            id == "unreviewed"
                || self.remove.contains(id)
                || self.protected.iter().any(|rule| rule.id == *id)
        };
        if let Some(id) = rule.despite.iter().find(|id| !is_protection(id)) {
            return Some((
                id,
                format!("`{id}` is neither a protected place's id nor `unreviewed`"),
            ));
        }
        let is_someone = |who: &String| {
            matches!(&**who, "agent" | "shell" | "no-call")
                || self.remove.contains(who)
                || self.helper.iter().any(|helper| helper.id == *who)
        };
        let who = rule.who.iter().find(|who| !is_someone(who))?;
        Some((who, format!("`{who}` is not `agent`, `shell`, `no-call` or a helper's id")))
    }
}

fn overlay<T>(ours: &mut Vec<Rc<T>>, theirs: &[Rc<T>], is_replaced: impl Fn(&T) -> bool) {
    ours.retain(|entry| !is_replaced(entry));
    ours.extend_from_slice(theirs);
}
