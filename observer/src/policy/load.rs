//! Reads policy files, and lays one over another.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{File, Metadata, OpenOptions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, anyhow, ensure};

use serde::{Deserialize, Serialize};

use super::{Act, Policy, Rule};
use crate::name::Inert;

const DOERS: [&str; 7] = ["agent", "call", "pre-shell", "shell", "step", "service", "no-call"];
const MAX_FILE: u64 = 1 << 20;
const BUILT_IN: [(&str, &str); 10] = [
    ("programs.toml", include_str!("../../policy/programs.toml")),
    ("protected.toml", include_str!("../../policy/protected.toml")),
    ("routine.toml", include_str!("../../policy/routine.toml")),
    ("claude-code.toml", include_str!("../../policy/claude-code.toml")),
    ("codex.toml", include_str!("../../policy/codex.toml")),
    ("modes.toml", include_str!("../../policy/modes.toml")),
    ("hermes.toml", include_str!("../../policy/hermes.toml")),
    ("agents.toml", include_str!("../../policy/agents.toml")),
    ("tools.toml", include_str!("../../policy/tools.toml")),
    ("guards.toml", include_str!("../../policy/guards.toml")),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct PolicyFile {
    pub path: PathBuf,
    pub text: String,
}

pub fn user_file(home: &Path) -> PathBuf {
    home.join(".config/observer/policy.toml")
}

/// The file that a flag names, else the user's own if they have one.
pub fn chosen(flag: Option<&Path>, home: &Path) -> Result<Option<PolicyFile>> {
    let own = Some(user_file(home)).filter(|file| file.exists());
    flag.or(own.as_deref()).map(read).transpose()
}

pub fn read(path: &Path) -> Result<PolicyFile> {
    read_open(
        path,
        File::open(path).with_context(|| format!("cannot read the policy {}", path.display()))?,
    )
}

/// For the daemon, which may read more than the user who says where their home is.
pub fn file_owned_by(home: &Path, user: u32) -> Result<Option<PolicyFile>> {
    let path = user_file(home);
    let is_theirs = |found: Metadata| found.is_file() && found.uid() == user;
    let open = || {
        OpenOptions::new()
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK | nix::libc::O_NOCTTY)
            .open(&path)
    };
    match path.metadata().map(is_theirs) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        checked => {
            let file = checked
                .ok()
                .filter(|is_theirs| *is_theirs)
                .and_then(|_| open().ok())
                .filter(|file| file.metadata().is_ok_and(is_theirs));
            read_open(
                &path,
                file.with_context(|| {
                    format!("{} is not a readable file of that user's", path.display())
                })?,
            )
            .map(Some)
        }
    }
}

fn read_open(path: &Path, file: File) -> Result<PolicyFile> {
    let text = io::read_to_string(file.take(MAX_FILE + 1));
    let text =
        text.with_context(|| format!("cannot read the policy {} as UTF-8 text", path.display()))?;
    ensure!(
        text.len() as u64 <= MAX_FILE,
        "the policy {} is over the limit of 1 MiB",
        path.display()
    );
    Ok(PolicyFile { path: std::path::absolute(path)?, text })
}

impl Policy {
    pub fn built_in() -> Result<Self> {
        let policy = BUILT_IN
            .iter()
            .try_fold(Self::default(), |policy, (file, text)| policy.with(file, text))?;
        Ok(Self { changed: BTreeMap::new(), ..policy })
    }

    pub fn under(self, file: Option<&PolicyFile>) -> Result<Self> {
        match file {
            Some(file) => self.with(&file.path.display().to_string(), &file.text),
            None => Ok(self),
        }
    }

    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(&Self { changed: BTreeMap::new(), ..self.clone() })?)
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
        if !layer.changed.is_empty() {
            return Err(mistake(text.find("changed").unwrap_or(0), "unknown field `changed`"));
        }
        let changed =
            layer.ids().filter(|id| !known.contains(id) || self.entry(id) != layer.entry(id));
        let changed: Vec<_> = changed.map(|id| (id.to_owned(), known.contains(id))).collect();
        self.changed.retain(|id, _| !layer.remove.contains(id));
        for (id, was_known) in changed {
            self.changed.entry(id).or_insert(was_known);
        }
        replaced.extend(layer.remove.iter().map(String::as_str));
        for (ours, theirs) in [
            (&mut self.housekeeping, &layer.housekeeping),
            (&mut self.protected, &layer.protected),
            (&mut self.permitted, &layer.permitted),
            (&mut self.routine, &layer.routine),
            (&mut self.handoff, &layer.handoff),
            (&mut self.relay, &layer.relay),
            (&mut self.system, &layer.system),
        ] {
            overlay(ours, theirs, |rule| replaced.contains(&*rule.id));
        }
        overlay(&mut self.program, &layer.program, |program| replaced.contains(&*program.id));
        overlay(&mut self.helper, &layer.helper, |helper| replaced.contains(&*helper.id));
        overlay(&mut self.launcher, &layer.launcher, |launcher| replaced.contains(&*launcher.id));
        if let Some((id, cause)) =
            layer.launcher.iter().find_map(|own| Some((&own.id, own.flaw()?)))
        {
            return Err(mistake_at(id, format!("`{id}` {cause}")));
        }
        self.require = layer.require.or(self.require);
        self.offline = layer.offline.or(self.offline);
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
        if let Some(path) = rule.programs.iter().find(|program| program.contains('/')) {
            return Some((
                path,
                format!("`programs` takes names; put the path `{path}` in `under`"),
            ));
        }
        let is_protected = self.protected.iter().any(|place| place.id == rule.id);
        let is_permit = self.permitted.iter().any(|permit| permit.id == rule.id);
        for (is_wrong, cause) in [
            (is_permit && rule.modes.is_empty(), "needs `modes`: those in which it is permitted"),
            (!is_permit && !rule.modes.is_empty(), "has modes, which belong under [[permitted]]"),
            (
                !rule.hosts.is_empty() && !rule.is_about(Act::Connect),
                "has hosts, but `connect` is not among its effects",
            ),
            (
                rule.severity.is_some() && !is_protected,
                "has a severity, which only a protected place can have",
            ),
        ] {
            if is_wrong {
                return Some((&rule.id, format!("`{}` {cause}", rule.id)));
            }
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
            DOERS.contains(&&**who)
                || self.remove.contains(who)
                || self.helper.iter().any(|helper| helper.id == *who)
        };
        let who = rule.who.iter().find(|who| !is_someone(who))?;
        Some((who, format!("`{who}` is not `{}` or a helper's id", DOERS.join("`, `"))))
    }
}

fn overlay<T>(ours: &mut Vec<Rc<T>>, theirs: &[Rc<T>], is_replaced: impl Fn(&T) -> bool) {
    ours.retain(|entry| !is_replaced(entry));
    ours.extend_from_slice(theirs);
}
