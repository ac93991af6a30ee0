//! Where Codex's settings come from, and which of them bear on hooks.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use observer_core::name::Name;
use serde_json::{Map, Value};

use crate::{
    adapters::{
        hooks::{
            extensions::{self, PROMPT_EVENT},
            lookup::{files_in, flag_values, projects},
            settings::{Settings, may_answer_prompts},
        },
        user_file,
    },
    system::caller::Caller,
};

/// Its program has this name too.
pub const NAME: &str = "codex";
const SYSTEM_FOLDER: &str = "/etc/codex";
const PROFILE_ENDING: &str = ".config.toml";
pub const REVIEWER: &str = "approvals_reviewer";

pub struct Layer {
    /// A file or a flag, for a message.
    origin: Name,
    pub values: Map<String, Value>,
}

impl Layer {
    fn parse(origin: Name, text: &str) -> Self {
        Self { origin, values: toml::from_str(text).unwrap_or_default() }
    }

    fn read(file: &Path) -> Self {
        Self::parse(Name::of(file), &user_file::read(file).unwrap_or_default())
    }
}

/// One start of Codex.
pub struct Setup<'a> {
    pub caller: &'a Caller,
    pub cwd: &'a Path,
    pub argv: &'a [Name],
}

pub fn home(caller: &Caller) -> PathBuf {
    caller.variable("CODEX_HOME").map_or_else(|| caller.home().join(".codex"), PathBuf::from)
}

pub fn is_user(reviewer: &Value) -> bool {
    reviewer.is_null() || reviewer == "user"
}

impl Setup<'_> {
    fn given(&self, flags: [&'static str; 2]) -> impl Iterator<Item = &str> {
        let words = flags.into_iter().flat_map(|flag| flag_values(self.argv, flag));
        words.filter_map(|word| word.to_str().ok())
    }

    /// The folders of a project's settings, from the repository's root down.
    fn project_folders(&self) -> Vec<PathBuf> {
        let mut folders: Vec<_> = projects(self.cwd).map(|folder| folder.join(".codex")).collect();
        folders.reverse();
        folders
    }

    /// All its settings. A later layer overrides an earlier.
    pub fn layers(&self) -> Vec<Layer> {
        let (home, system) = (home(self.caller), Path::new(SYSTEM_FOLDER));
        let profiles = self.given(["-p", "--profile"]);
        let files = [system.join("config.toml"), home.join("config.toml")]
            .into_iter()
            .chain(profiles.map(|name| home.join(name.to_owned() + PROFILE_ENDING)))
            .chain(self.project_folders().into_iter().map(|folder| folder.join("config.toml")));
        let overrides = self.given(["-c", "--config"]).map(|text| Layer::parse("-c".into(), text));
        let managed = ["managed_config.toml", "requirements.toml"].map(|name| system.join(name));
        let read = |file: PathBuf| Layer::read(&file);
        files.map(read).chain(overrides).chain(managed.map(read)).collect()
    }

    pub fn asks_only_person(&self) -> bool {
        let home = home(self.caller);
        // A server's clients choose their profiles, unseen.
        let is_server = self.argv.iter().any(|word| **word == *b"app-server");
        let profiles = if is_server { files_in(&home, PROFILE_ENDING) } else { Vec::new() };
        // It holds an organization's settings as text within text.
        let cloud = user_file::read(&home.join("cloud-config-bundle-cache.json"));
        let plugins = home.join("plugins/cache");
        let folders = self.project_folders().into_iter().chain([home, SYSTEM_FOLDER.into()]);
        let mut hooks = folders
            .map(|folder| Settings::peek(folder.join("hooks.json")))
            .chain(profiles.iter().map(|file| Layer::read(file).values));
        let answers = |values: &Map<String, Value>| may_answer_prompts(NAME, values);
        let has_reviewer = |layer: &Layer| !layer.values.get(REVIEWER).is_none_or(is_user);
        !cloud.is_ok_and(|text| text.contains(PROMPT_EVENT))
            && !extensions::may_answer_prompts([plugins].into_iter())
            && !hooks.any(|values| answers(&values))
            && !self.layers().iter().any(|layer| has_reviewer(layer) || answers(&layer.values))
    }

    /// What keeps the hooks in the user's `hooks.json` from running, other than a lack of trust.
    pub fn why_hooks_are_off(&self) -> Option<String> {
        if flag_values(self.argv, "--disable").any(|feature| feature == b"hooks") {
            return Some("`--disable hooks`".into());
        }
        if self.argv.iter().any(|word| **word == *b"--ignore-user-config") {
            return Some("`--ignore-user-config`".into());
        }
        let layers = self.layers();
        let requirements = layers.last()?;
        if requirements.values.get("allow_managed_hooks_only").is_some_and(|value| value == true) {
            return Some(format!("`allow_managed_hooks_only` in {}", requirements.origin));
        }
        let (origin, is_on) = layers.iter().rev().find_map(|layer| {
            Some((&layer.origin, layer.values.get("features")?["hooks"].as_bool()?))
        })?;
        (!is_on).then(|| format!("`features.hooks = false` in {origin}"))
    }
}
