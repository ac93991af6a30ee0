//! One home folder of Hermes: its settings, and the plugin in it.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, File, include_dir};
use observer_core::{hint::Hint, name::Name};
use yaml_rust2::Yaml;

use super::config;
use crate::{adapters::user_file, system::caller::Caller};

/// Only its own files count. Python may have left a `__pycache__` folder among them.
static PLUGIN: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/adapters/hermes/plugin");
const CONFIG: &str = "config.yaml";

pub struct Hermes<'a> {
    caller: &'a Caller,
    pub home: PathBuf,
}

#[derive(PartialEq)]
pub enum Plugin {
    Missing,
    Outdated,
    Disabled,
    Ready,
}

fn words(list: &Yaml) -> impl Iterator<Item = &str> {
    list.as_vec().into_iter().flatten().filter_map(Yaml::as_str)
}

/// Where Hermes's installer puts the program, though no `PATH` may say so.
pub fn program_folders(caller: &Caller) -> [PathBuf; 3] {
    let root = caller.home().join(".hermes");
    ["hermes-agent/venv/bin", "hermes-agent/.venv/bin", "bin"].map(|folder| root.join(folder))
}

impl<'a> Hermes<'a> {
    /// The home that a plain `hermes` would use: `HERMES_HOME`, or its active profile.
    pub fn of(caller: &'a Caller) -> Self {
        let root = caller
            .variable("HERMES_HOME")
            .map_or_else(|| caller.home().join(".hermes"), PathBuf::from);
        let active = fs::read_to_string(root.join("active_profile")).unwrap_or_default();
        let profile = Some(root.join("profiles").join(active.trim()))
            .filter(|folder| !active.trim().is_empty() && folder.is_dir());
        Self { caller, home: profile.unwrap_or(root) }
    }

    pub fn other_profiles(&self) -> Vec<Self> {
        let is_profile = self.home.parent().is_some_and(|parent| parent.ends_with("profiles"));
        let root = self.home.ancestors().nth(if is_profile { 2 } else { 0 }).unwrap_or(&self.home);
        let profiles = fs::read_dir(root.join("profiles"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let mut homes: Vec<_> = profiles
            .chain([root.into()])
            .filter(|home| home.is_dir() && *home != self.home)
            .collect();
        homes.sort();
        homes.into_iter().map(|home| Self { caller: self.caller, home }).collect()
    }

    pub fn program(&self) -> Result<PathBuf> {
        self.caller
            .find_program("hermes".as_ref())
            .context("`hermes` is not on the PATH")
            .hint("Install Hermes Agent, or add its folder to the PATH.")
    }

    fn plugin_folder(&self) -> PathBuf {
        self.home.join("plugins/observer")
    }

    pub fn plugin(&self) -> Plugin {
        let folder = self.plugin_folder();
        let is_current = |file: &File| {
            fs::read(folder.join(file.path())).is_ok_and(|found| found == file.contents())
        };
        match () {
            () if !folder.exists() => Plugin::Missing,
            () if !PLUGIN.files().all(is_current) => Plugin::Outdated,
            // Hermes may read settings that we cannot, and then its own check tells.
            () if self.config().is_some_and(|settings| !config::is_enabled(&settings)) => {
                Plugin::Disabled
            }
            () => Plugin::Ready,
        }
    }

    fn config(&self) -> Option<Yaml> {
        config::parse(&user_file::read(&self.home.join(CONFIG)).ok()?).ok()
    }

    pub fn isolates_plugins(&self) -> bool {
        self.config().is_some_and(|config| config["plugins"]["isolation"].as_str() == Some("host"))
    }

    /// Its web toolsets are disabled everywhere, or left out of each platform's own list.
    pub fn has_no_web_tools(&self) -> bool {
        let Some(config) = self.config() else { return false };
        let lists = config["platform_toolsets"].as_hash().filter(|lists| !lists.is_empty());
        let is_left_out = |toolset| {
            let includes =
                |name: &str| name == toolset || name == "all" || name.starts_with("hermes-");
            lists.is_some_and(|lists| lists.values().all(|list| !words(list).any(includes)))
        };
        ["web", "browser"].into_iter().all(|toolset| {
            words(&config["agent"]["disabled_toolsets"]).any(|name| name == toolset)
                || is_left_out(toolset)
        })
    }

    /// Changes nothing if the settings' file cannot be read or written.
    pub fn install(&self) -> Result<()> {
        self.program()?;
        let folder = self.plugin_folder();
        let aim = "the plugin is in place, but you must add `observer` to";
        let settings = self.edited_config(config::enable, aim)?;
        user_file::check_links(&folder)?;
        let write = || -> std::io::Result<()> {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir_all(&folder)?;
            PLUGIN.files().try_for_each(|file| fs::write(folder.join(file.path()), file.contents()))
        };
        write().with_context(|| format!("cannot write the plugin to {}", Name::of(&folder)))?;
        user_file::write(&self.home.join(CONFIG), &settings?)
    }

    pub fn uninstall(&self) -> Result<()> {
        let aim = "the plugin is removed, but you must take `observer` out of";
        let settings = self.edited_config(config::disable, aim)?;
        let folder = self.plugin_folder();
        fs::remove_dir_all(&folder)
            .with_context(|| format!("cannot remove {}", Name::of(&folder)))?;
        user_file::write(&self.home.join(CONFIG), &settings?)
    }

    /// The outer error is about the file, and the inner one about its text.
    fn edited_config(&self, edit: fn(&str) -> Result<String>, aim: &str) -> Result<Result<String>> {
        let file = self.home.join(CONFIG);
        let old = user_file::read(&file)?;
        let new = edit(&old);
        if new.as_ref().is_ok_and(|new| *new != old) {
            user_file::check_writable(&file)?;
        }
        Ok(new.with_context(|| format!("{aim} `plugins.enabled` in {} yourself", Name::of(&file))))
    }
}
