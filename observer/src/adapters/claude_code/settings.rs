//! Where Claude Code's settings come from, and which of them bear on hooks.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use observer_core::name::Name;
use serde_json::{Map, Value};

use crate::{
    adapters::hooks::{
        extensions::{self, PROMPT_EVENT},
        lookup::{files_in, flag_values, projects},
        settings::{Settings, may_answer_prompts},
    },
    system::caller::Caller,
};

pub const NAME: &str = "claude-code";
pub const PROGRAM: &str = "claude";
pub const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const MANAGED_FOLDER: &str = "/etc/claude-code";
/// Each flag that leaves the user's hooks out, and the variable that does the same.
const SWITCHES: [(&str, &str); 3] = [
    ("--bare", "CLAUDE_CODE_SIMPLE"),
    ("--safe-mode", "CLAUDE_CODE_SAFE_MODE"),
    ("--restricted", "CLAUDE_CODE_RESTRICTED"),
];

struct Layer {
    /// A file or a flag, for a message.
    origin: Name,
    values: Map<String, Value>,
}

impl Layer {
    fn read(file: PathBuf) -> Self {
        Self { origin: Name::of(&file), values: Settings::peek(file) }
    }
}

/// One start of Claude Code.
pub struct Setup<'a> {
    pub caller: &'a Caller,
    pub project: &'a Path,
    pub argv: &'a [Name],
}

pub fn home(caller: &Caller) -> PathBuf {
    caller.variable(HOME_VARIABLE).map_or_else(|| caller.home().join(".claude"), PathBuf::from)
}

pub fn hooks_file(caller: &Caller) -> PathBuf {
    home(caller).join("settings.json")
}

pub fn values(object: Option<&Value>) -> impl Iterator<Item = &Value> {
    object.and_then(Value::as_object).into_iter().flat_map(Map::values)
}

/// The folders of the installed plugins.
pub fn plugins(caller: &Caller) -> Vec<PathBuf> {
    let list = Settings::peek(home(caller).join("plugins/installed_plugins.json"));
    let installs = values(list.get("plugins")).filter_map(Value::as_array).flatten();
    installs.filter_map(|install| Some(install["installPath"].as_str()?.into())).collect()
}

impl Setup<'_> {
    fn path(&self, word: &[u8]) -> PathBuf {
        self.project.join(Name::from(word).as_path())
    }

    /// Such a flag takes JSON, or a file of it.
    fn given(&self, flag: &'static str) -> impl Iterator<Item = Layer> {
        flag_values(self.argv, flag).map(move |word| match serde_json::from_slice(word) {
            Ok(values) => Layer { origin: flag.into(), values },
            Err(_) => Layer::read(self.path(word)),
        })
    }

    /// An organization's settings. A later one overrides an earlier.
    fn managed(&self) -> Vec<Layer> {
        let folder = Path::new(MANAGED_FOLDER);
        let files = [folder.join("managed-settings.json")]
            .into_iter()
            .chain(files_in(&folder.join("managed-settings.d"), ".json"))
            .chain([home(self.caller).join("remote-settings.json")]);
        self.given("--managed-settings").chain(files.map(Layer::read)).collect()
    }

    /// All its settings. A later layer overrides an earlier.
    fn layers(&self) -> Vec<Layer> {
        let of_projects = ["settings.json", "settings.local.json"].into_iter().flat_map(|name| {
            projects(self.project).map(move |folder| folder.join(".claude").join(name))
        });
        let files = [hooks_file(self.caller)].into_iter().chain(of_projects);
        files.map(Layer::read).chain(self.given("--settings")).chain(self.managed()).collect()
    }

    pub fn asks_only_person(&self) -> bool {
        let has_host =
            flag_values(self.argv, "--permission-prompt-tool").any(|tool| tool == b"stdio");
        if !has_host && self.argv.iter().any(|word| matches!(&**word, b"-p" | b"--print")) {
            return false;
        }
        let given = flag_values(self.argv, "--plugin-dir").map(|word| self.path(word));
        let added = flag_values(self.argv, "--add-dir").map(|word| self.path(word));
        let owners =
            projects(self.project).map(PathBuf::from).chain(added).chain([MANAGED_FOLDER.into()]);
        let owners = owners.map(|folder| folder.join(".claude")).chain([home(self.caller)]);
        let own = owners
            .flat_map(|folder| ["skills", "agents", "commands"].map(|name| folder.join(name)));
        !self.layers().iter().any(|layer| may_answer_prompts(NAME, &layer.values))
            && !flag_values(self.argv, "--agents").any(|json| json.contains_str(PROMPT_EVENT))
            && !extensions::may_answer_prompts(own.chain(plugins(self.caller)).chain(given))
    }

    /// What keeps the hooks in the user's settings from running.
    pub fn why_hooks_are_off(&self) -> Option<String> {
        for (flag, variable) in SWITCHES {
            if self.argv.iter().any(|word| **word == *flag.as_bytes()) {
                return Some(format!("`{flag}`"));
            }
            let value = self.caller.text(variable).unwrap_or_default().to_lowercase();
            if matches!(value.trim(), "1" | "true" | "yes" | "on") {
                return Some(format!("`{variable}` in the environment"));
            }
        }
        let has_user =
            |list: &[u8]| list.split(|byte| *byte == b',').any(|one| one.trim_ascii() == b"user");
        if flag_values(self.argv, "--setting-sources").last().is_some_and(|list| !has_user(list)) {
            return Some("`--setting-sources` without `user`".into());
        }
        let managed = self.managed();
        turned_on(&self.layers(), "disableAllHooks")
            .or_else(|| turned_on(&managed, "allowManagedHooksOnly"))
            .or_else(|| turned_on(&managed, "strictPluginOnlyCustomization"))
    }
}

/// The setting and its origin, if the last layer that has it applies it to hooks.
fn turned_on(layers: &[Layer], key: &str) -> Option<String> {
    let (origin, value) =
        layers.iter().rev().find_map(|layer| Some((&layer.origin, layer.values.get(key)?)))?;
    let lists_hooks = value.as_array().is_some_and(|parts| parts.contains(&"hooks".into()));
    (value == true || lists_hooks).then(|| format!("`{key}` in {origin}"))
}
