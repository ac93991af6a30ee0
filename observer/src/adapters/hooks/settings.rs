//! The observer's entries in an agent's JSON file of hooks. All else in it is kept.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use observer_core::{name::Name, shell};
use serde_json::{Map, Value, json};

use super::adapter::{Adapter, TURN_EVENT};
use crate::adapters::user_file;

/// In seconds. The hook gives up by itself after one.
const TIMEOUT: u32 = 5;

pub struct Settings {
    pub path: PathBuf,
    pub values: Map<String, Value>,
}

/// Whatever becomes of the program, the agent sees success and silence.
fn ending(agent: &str) -> String {
    format!(" hook {agent} 2>/dev/null || true")
}

pub fn is_ours(agent: &str, handler: &Value) -> bool {
    handler["command"].as_str().is_some_and(|command| command.ends_with(&ending(agent)))
}

/// The handlers of one event.
pub fn handlers(groups: &Value) -> impl Iterator<Item = &Value> {
    groups.as_array().into_iter().flatten().filter_map(|group| group["hooks"].as_array()).flatten()
}

/// Whether these settings have a hook, not ours, that could answer a prompt.
pub fn may_answer_prompts(agent: &str, settings: &Map<String, Value>) -> bool {
    let groups = settings.get("hooks").map_or(&Value::Null, |hooks| &hooks["PermissionRequest"]);
    handlers(groups).any(|handler| !is_ours(agent, handler) && handler["async"] != true)
}

impl Settings {
    /// A missing or empty file has no settings.
    pub fn read(path: PathBuf) -> Result<Self> {
        let text = user_file::read(&path)?;
        let values = match text.trim_start_matches('\u{feff}') {
            text if text.trim().is_empty() => Map::new(),
            text => serde_json::from_str(text)
                .with_context(|| format!("{} is not a JSON object", path.display()))?,
        };
        Ok(Self { path, values })
    }

    /// Reads settings that only inform a report, where a file that cannot be read counts as empty.
    pub fn peek(path: PathBuf) -> Map<String, Value> {
        Self::read(path).map(|settings| settings.values).unwrap_or_default()
    }

    /// The program that our hook runs at this event.
    pub fn program(&self, adapter: &dyn Adapter, event: &str) -> Option<Name> {
        let mut all = handlers(self.values.get("hooks")?.get(event)?);
        let command = all.find(|handler| is_ours(adapter.name(), handler))?["command"].as_str()?;
        let script = shell::parse(command.as_bytes(), &"/".into(), b"/").ok()?;
        script.commands.first()?.words.first()?.literal().cloned()
    }

    /// The program that our hook runs at each event that the adapter cannot do without.
    pub fn programs(&self, adapter: &dyn Adapter) -> Vec<Option<Name>> {
        let needed = adapter.events().iter().filter(|event| **event != TURN_EVENT);
        needed.map(|event| self.program(adapter, event)).collect()
    }

    /// An entry that is there keeps its place.
    pub fn add_hooks(&mut self, adapter: &dyn Adapter, program: &Path) -> Result<()> {
        let program = shell::quote(&[Name::of(program)]);
        let program = str::from_utf8(&program).context("the observer's path is not UTF-8")?;
        let ours = json!({"type": "command", "command": program.to_owned() + &ending(adapter.name()), "timeout": TIMEOUT});
        let shown = self.path.display();
        let Value::Object(events) = self.values.entry("hooks").or_insert(json!({})) else {
            bail!("`hooks` in {shown} is not an object");
        };
        for event in adapter.events() {
            let Value::Array(groups) = events.entry(*event).or_insert(json!([])) else {
                bail!("`hooks.{event}` in {shown} is not a list");
            };
            let mut all = groups
                .iter_mut()
                .filter_map(|group| group.get_mut("hooks")?.as_array_mut())
                .flatten();
            match all.find(|handler| is_ours(adapter.name(), handler)) {
                Some(handler) => *handler = ours.clone(),
                None => groups.push(json!({"hooks": [ours]})),
            }
        }
        Ok(())
    }

    /// Returns false if there were none to remove.
    pub fn remove_hooks(&mut self, adapter: &dyn Adapter) -> bool {
        let Some(Value::Object(events)) = self.values.get_mut("hooks") else { return false };
        let mut had_any = false;
        events.retain(|_, groups| {
            let had_ours = handlers(groups).any(|handler| is_ours(adapter.name(), handler));
            let Some(groups) = groups.as_array_mut().filter(|_| had_ours) else { return true };
            had_any = true;
            for own in groups.iter_mut().filter_map(|group| group.get_mut("hooks")?.as_array_mut())
            {
                own.retain(|handler| !is_ours(adapter.name(), handler));
            }
            // Only from the end: Codex trusts a hook by its position.
            while groups.pop_if(|group| group["hooks"] == json!([])).is_some() {}
            !groups.is_empty()
        });
        if had_any && events.is_empty() {
            self.values.shift_remove("hooks");
        }
        had_any
    }

    pub fn save(&self) -> Result<()> {
        user_file::write(&self.path, &(serde_json::to_string_pretty(&self.values)? + "\n"))
    }
}
