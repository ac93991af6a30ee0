//! The adapters: all that the code knows of particular agents. The rest is in their profiles.

mod assumptions;
mod built_in;
mod claude_code;
mod claude_settings;
mod codex;
pub mod codex_server;
mod codex_settings;
pub mod hermes;
pub mod hook;
mod payload;
pub mod settings;
pub mod telemetry;
mod transcript;
mod user_file;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use observer_core::{
    name::Name,
    protocol::{Call, Hello},
    record::{Decision, Places},
};

use self::{
    payload::Payload,
    transcript::{Entry, Transcript},
};
use crate::system::caller::Caller;

pub use self::{
    assumptions::Misfit, built_in::built_in_policy, claude_code::ClaudeCode, codex::Codex,
};

pub const HOW_TO_INSTALL: &str =
    "Run `observer install hermes` (or `claude-code`, or `codex --trust`)";
/// An earlier `install` left this event out. `Stop` then marks the turns.
pub const TURN_EVENT: &str = "UserPromptSubmit";
pub const HOOKED: [&dyn Adapter; 2] = [&ClaudeCode, &Codex];

/// An agent that reports through `observer hook`.
pub trait Adapter {
    /// As commands and profiles spell it.
    fn name(&self) -> &'static str;
    fn program(&self) -> &'static str;
    fn events(&self) -> &'static [&'static str];
    fn home(&self, caller: &Caller) -> PathBuf;
    /// Where the user's hooks are listed.
    fn hooks_file(&self, caller: &Caller) -> PathBuf;
    /// The flag or setting that keeps those hooks from running, if it is started so.
    fn hindrance(&self, caller: &Caller, cwd: &Path, argv: &[Name]) -> Option<String>;
    /// Adds its version, its project and its servers.
    fn introduce(&self, hello: &mut Hello, caller: &Caller, payload: &Payload);
    /// Adds what the tool's input names.
    fn describe(&self, call: &mut Call, payload: &Payload) -> Result<(), Misfit>;
    /// Nothing but a person is set up to answer its prompts.
    fn asks_only_person(&self, caller: &Caller, payload: &Payload) -> Result<bool, Misfit>;
    fn transcript(&self, payload: &Payload, conversation: &str) -> Option<PathBuf>;
    /// What a line of that transcript says of a call.
    fn read_entry(&self, line: &serde_json::Value, call: &str) -> Option<Entry>;
    /// Whether the line is one of those that it is known to write about a call.
    fn is_about(&self, line: &serde_json::Value, call: &str) -> bool {
        self.read_entry(line, call).is_some()
    }
    /// Fails if the transcript tells of a call that did not run in a way that cannot be read.
    fn check_transcript(&self, transcript: &Transcript, call: &str) -> Result<(), Misfit>;
    /// The call whose script is making this one, if that is the only place for its result.
    fn script_of(&self, _payload: &Payload) -> Option<String> {
        None
    }
    /// The refusal, if that is what a call's result says.
    fn refusal_in(&self, result: &str) -> Option<Decision>;
    /// The name of the telemetry event that tells a decision, and its attribute with the call's id.
    fn decision_event(&self) -> (&'static str, &'static str);
    /// The decision in such an event, if it tells more than the hooks do.
    fn decision_in(&self, event: &Attributes) -> Result<Option<Decision>, Misfit>;
}

/// Those of a telemetry event that are text.
pub type Attributes = HashMap<String, String>;

/// The `decision` and `source` of a telemetry event.
fn answer_in(event: &Attributes) -> Result<(&str, &str), Misfit> {
    let field = |name: &str| {
        let missing = || Misfit::of_decisions(format!("a telemetry event has no `{name}`"));
        event.get(name).map(String::as_str).ok_or_else(missing)
    };
    Ok((field("decision")?, field("source")?))
}

fn unknown_answer(place: &str, answer: &str, source: &str) -> Misfit {
    let (answer, source) = (assumptions::quoted(answer), assumptions::quoted(source));
    Misfit::of_decisions(format!("{place} has the unknown decision {answer} by {source}"))
}

/// Why no hook would report, if `command` starts one of the agents that have hooks.
pub fn why_silent(caller: &Caller, command: &[Name]) -> Option<String> {
    let (adapter, argv) = command.iter().enumerate().find_map(|(at, word)| {
        let is_run = |adapter: &&dyn Adapter| word.as_path().ends_with(adapter.program());
        Some((HOOKED.into_iter().find(is_run)?, &command[at..]))
    })?;
    if let Some(cause) = adapter.hindrance(caller, &std::env::current_dir().ok()?, argv) {
        return Some(format!("{cause} turns the hooks off"));
    }
    let settings = settings::Settings::read(adapter.hooks_file(caller)).ok()?;
    let is_installed = settings.programs(adapter).iter().any(Option::is_some);
    is_installed
        .then(|| "The hooks are installed, but none ran; `observer doctor` checks them".into())
}

/// What the caller's environment says, whichever the agent.
pub fn hello(agent: &str, caller: &Caller) -> Hello {
    let mut places = Places::from([("home".into(), vec![Name::of(caller.home())])]);
    for (place, variable) in [
        ("temp", "TMPDIR"),
        ("ssh_agent", "SSH_AUTH_SOCK"),
        ("config", "XDG_CONFIG_HOME"),
        ("state", "XDG_STATE_HOME"),
    ] {
        places.insert(place.into(), caller.variable(variable).map(Name::of).into_iter().collect());
    }
    let proxies = ["http_proxy", "https_proxy", "all_proxy"]
        .into_iter()
        .flat_map(|name| [name.into(), name.to_uppercase()]);
    Hello {
        protocol: observer_core::protocol::VERSION,
        agent: agent.into(),
        places,
        proxies: proxies.filter_map(|name: String| caller.text(&name)).collect(),
        ..Hello::default()
    }
}

/// The values of a flag, given as the next word or after `=`.
fn flag_values<'a>(argv: &'a [Name], flag: &'a str) -> impl Iterator<Item = &'a [u8]> {
    argv.iter().enumerate().filter_map(move |(at, word)| {
        match word.strip_prefix(flag.as_bytes())? {
            [] => argv.get(at + 1).map(|value| &**value),
            rest => rest.strip_prefix(b"="),
        }
    })
}

/// The files of a folder that have this ending, in order.
fn files_in(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        all.filter(|file| Name::of(file).ends_with(ending.as_bytes())).collect();
    files.sort();
    files
}

/// Where an agent looks for a project's settings: from `cwd` up to the repository's root.
fn projects(cwd: &Path) -> impl Iterator<Item = &Path> {
    let depth = cwd.ancestors().position(|folder| folder.join(".git").exists());
    cwd.ancestors().take(1 + depth.unwrap_or(0))
}
