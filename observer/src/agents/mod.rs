//! The adapters: all that the code knows of particular agents. The rest is in their profiles.

mod claude_code;
mod codex;
pub mod codex_server;
pub mod hermes;
pub mod hook;
mod payload;
pub mod settings;
mod transcript;
mod user_file;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

pub use self::{claude_code::ClaudeCode, codex::Codex};
use self::{payload::Payload, transcript::Entry};
use crate::{
    caller::Caller,
    intake::protocol::{Call, Hello},
    name::Name,
    record::{Decision, Places},
};

pub const HOW_TO_INSTALL: &str =
    "Run `observer install hermes` (or `claude-code`, or `codex --trust`)";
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
    /// Adds its project and its servers.
    fn introduce(&self, hello: &mut Hello, caller: &Caller, payload: &Payload);
    /// Adds what the tool's input names.
    fn describe(&self, call: &mut Call, payload: &Payload);
    /// Nothing but a person is set up to answer its prompts.
    fn asks_only_person(&self, caller: &Caller, payload: &Payload) -> bool;
    fn transcript(&self, payload: &Payload, conversation: &str) -> Option<PathBuf>;
    /// What a line of that transcript says of a call.
    fn read_entry(&self, line: &serde_json::Value, call: &str) -> Option<Entry>;
    /// The refusal, if that is what a call's result says.
    fn refusal_in(&self, result: &str) -> Option<Decision>;
    /// The call that a telemetry event is about, if it tells more than the hooks do.
    fn decision_in<'a>(&self, event: &'a Attributes) -> Option<(&'a str, Decision)>;
}

/// Those of a telemetry event that are text.
pub type Attributes = HashMap<String, String>;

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
        protocol: crate::intake::protocol::VERSION,
        agent: agent.into(),
        places,
        proxies: proxies.filter_map(|name: String| caller.text(&name)).collect(),
        ..Hello::default()
    }
}

/// Where an agent looks for a project's settings: from `cwd` up to the repository's root.
fn projects(cwd: &Path) -> impl Iterator<Item = &Path> {
    let depth = cwd.ancestors().position(|folder| folder.join(".git").exists());
    cwd.ancestors().take(1 + depth.unwrap_or(0))
}
