//! What a hook must know of the agent that runs it.

use std::path::{Path, PathBuf};

use observer_core::{
    name::Name,
    protocol::{Call, Hello},
    record::Decision,
};

use super::{
    event::Attributes,
    mismatch::Mismatch,
    payload::Payload,
    transcript::{Entry, Transcript},
};
use crate::system::caller::Caller;

/// The event that begins a turn. An earlier `install` left it out, and `Stop` then marks the turns.
pub const TURN_EVENT: &str = "UserPromptSubmit";

/// An agent that reports through `observer hook`.
pub trait Adapter {
    /// The agent's name, as commands and profiles spell it.
    fn name(&self) -> &'static str;
    fn program(&self) -> &'static str;
    fn events(&self) -> &'static [&'static str];
    fn home(&self, caller: &Caller) -> PathBuf;
    /// Where the user's hooks are listed.
    fn hooks_file(&self, caller: &Caller) -> PathBuf;
    /// The flag or setting that keeps those hooks from running, if it is started so.
    fn why_hooks_are_off(&self, caller: &Caller, cwd: &Path, argv: &[Name]) -> Option<String>;
    /// Adds its version, its project and its servers.
    fn introduce(&self, hello: &mut Hello, caller: &Caller, payload: &Payload);
    /// Adds what the tool's input names.
    fn describe(&self, call: &mut Call, payload: &Payload) -> Result<(), Mismatch>;
    /// Whether nothing but a person is set up to answer its prompts.
    fn asks_only_person(&self, caller: &Caller, payload: &Payload) -> Result<bool, Mismatch>;
    fn transcript(&self, payload: &Payload, conversation: &str) -> Option<PathBuf>;
    /// What a line of that transcript says of a call.
    fn read_entry(&self, line: &serde_json::Value, call: &str) -> Option<Entry>;
    /// What the transcript says of a call, newest first.
    fn entries(&self, transcript: &Transcript, call: &str) -> Vec<Entry> {
        transcript.mentioning(call).filter_map(|line| self.read_entry(&line, call)).collect()
    }
    /// Whether the line is one of those that it is known to write about a call.
    fn is_about(&self, line: &serde_json::Value, call: &str) -> bool {
        self.read_entry(line, call).is_some()
    }
    /// Fails if the transcript tells of a call that did not run in a way that cannot be read.
    fn check_transcript(&self, transcript: &Transcript, call: &str) -> Result<(), Mismatch>;
    /// The call whose script is making this one, if that is the only place for its result.
    fn script_of(&self, _payload: &Payload) -> Option<String> {
        None
    }
    /// The refusal, if that is what a call's result says.
    fn refusal_in(&self, result: &str) -> Option<Decision>;
    /// The name of the telemetry event that tells a decision, and its attribute with the call's id.
    fn decision_event(&self) -> (&'static str, &'static str);
    /// The decision in such an event, if it tells more than the hooks do.
    fn decision_in(&self, event: &Attributes) -> Result<Option<Decision>, Mismatch>;
}
