//! Puts the embedded plugin into Hermes, through Hermes's own commands, and takes it out.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use yaml_rust2::{Yaml, YamlLoader};

use crate::{caller::Caller, name::Inert, path, process};

macro_rules! plugin_files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../agents/hermes/plugin/", $name)))),*] };
}

const FILES: &[(&str, &str)] = plugin_files!(
    "__init__.py",
    "answers.py",
    "backends.py",
    "chaperone.py",
    "chaperone_log.py",
    "conversations.py",
    "decision.py",
    "describe.py",
    "escalation.py",
    "events.py",
    "forecast.py",
    "hello.py",
    "host.py",
    "link.py",
    "modes.py",
    "notices.py",
    "older.py",
    "plugin.yaml",
    "recent.py",
    "reporter.py",
    "servers.py",
    "turns.py"
);
const CONFIG: &str = "config.yaml";
const CONFIG_COPY: &str = "config.yaml.before-observer";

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

/// The running Hermes processes of `user`; for root, of everyone.
pub fn processes(user: u32) -> Vec<u32> {
    let is_hermes = |pid| {
        let argv = process::argv(pid);
        let is_python =
            argv.first().is_some_and(|word| path::file_name(word).starts_with(b"python"));
        // Its script or module, after any of Python's flags; or the title that it gives itself.
        let word = argv.iter().skip(usize::from(is_python)).find(|word| !word.starts_with(b"-"));
        word.is_some_and(|word| {
            matches!(
                path::file_name(word),
                b"hermes"
                    | b"hermes-agent"
                    | b"hermes-acp"
                    | b"hermes_cli.main"
                    | b"gateway.run"
                    | b"tui_gateway.entry"
            )
        })
    };
    let pids = process::Entry::all().into_iter().map(|entry| entry.pid);
    pids.filter(|&pid| is_hermes(pid) && (user == 0 || process::owner(pid) == Some(user))).collect()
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
        self.caller.find_program("hermes".as_ref()).context(
            "`hermes` is not on the PATH. Install Hermes Agent, or add its folder to the PATH",
        )
    }

    fn plugin_folder(&self) -> PathBuf {
        self.home.join("plugins/observer")
    }

    pub fn plugin(&self) -> Plugin {
        let folder = self.plugin_folder();
        let is_current = |(name, text): &(&str, &str)| {
            fs::read(folder.join(name)).is_ok_and(|found| found == text.as_bytes())
        };
        match () {
            () if !folder.exists() => Plugin::Missing,
            () if !FILES.iter().all(is_current) => Plugin::Outdated,
            () if !self.is_enabled().unwrap_or(false) => Plugin::Disabled,
            () => Plugin::Ready,
        }
    }

    fn config(&self) -> Option<Yaml> {
        YamlLoader::load_from_str(&fs::read_to_string(self.home.join(CONFIG)).ok()?).ok()?.pop()
    }

    fn is_enabled(&self) -> Option<bool> {
        let config = self.config()?;
        let is_in = |list: &str| words(&config["plugins"][list]).any(|name| name == "observer");
        Some(is_in("enabled") && !is_in("disabled"))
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

    /// Returns where the settings were copied to, if they had to be changed.
    pub fn install(&self) -> Result<Option<PathBuf>> {
        let (program, folder) = (self.program()?, self.plugin_folder());
        let write = || -> std::io::Result<()> {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir_all(&folder)?;
            FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
        };
        write().with_context(|| format!("cannot write the plugin to {}", folder.display()))?;
        if self.is_enabled() == Some(true) {
            return Ok(None);
        }
        let copy = self.copy_settings()?;
        // Older versions neither ask the question nor know the flag that answers it.
        self.run_plugins(&program, &["enable", "observer", "--no-allow-tool-override"])
            .or_else(|_| self.run_plugins(&program, &["enable", "observer"]))?;
        Ok(copy)
    }

    pub fn uninstall(&self) -> Result<Option<PathBuf>> {
        let folder = self.plugin_folder();
        let mut copy = None;
        if self.is_enabled() == Some(true) {
            let program = self.program()?;
            copy = self.copy_settings()?;
            self.run_plugins(&program, &["disable", "observer"])?;
        }
        fs::remove_dir_all(&folder)
            .with_context(|| format!("cannot remove {}", folder.display()))?;
        Ok(copy)
    }

    /// Hermes drops the file's comments, so a copy is kept; an earlier copy is never overwritten.
    fn copy_settings(&self) -> Result<Option<PathBuf>> {
        let config = self.home.join(CONFIG);
        let numbered = (2..).map(|number| format!("{CONFIG_COPY}.{number}"));
        let mut names = std::iter::once(CONFIG_COPY.to_owned())
            .chain(numbered)
            .map(|name| self.home.join(name));
        let copy = names.find(|copy| !copy.exists()).filter(|_| config.exists());
        if let Some(copy) = &copy {
            fs::copy(&config, copy).with_context(|| format!("cannot copy {}", config.display()))?;
        }
        Ok(copy)
    }

    fn run_plugins(&self, program: &PathBuf, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(program);
        command
            .arg("plugins")
            .args(arguments)
            .env_clear()
            .envs(&self.caller.environment)
            .stdin(Stdio::null());
        let output =
            command.output().with_context(|| format!("cannot run {}", program.display()))?;
        let said = [output.stdout, output.stderr].concat();
        ensure!(
            output.status.success(),
            "`hermes plugins {}` failed: {}",
            arguments.join(" "),
            Inert(said.trim_ascii())
        );
        Ok(())
    }
}
