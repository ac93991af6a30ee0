//! What the adapters assume of every hook's input. An agent that breaks one of these is not
//! understood, whatever its version; one that keeps them all is, whatever its version.

use observer_core::record::Doubt;
use serde_json::{Map, Value};

use super::{
    adapter::Adapter,
    mismatch::{Mismatch, quoted},
    payload::Payload,
};

/// `bubble` is a subagent's, whose prompts go to its parent.
const PERMISSION_MODES: [&str; 8] =
    ["default", "manual", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions", "bubble"];

#[derive(Clone, Copy, strum::Display)]
enum Shape {
    #[strum(to_string = "text")]
    Text,
    #[strum(to_string = "text")]
    TextOrNull,
    #[strum(to_string = "an absolute path")]
    Path,
    #[strum(to_string = "true or false")]
    Flag,
    #[strum(to_string = "a list of calls with ids")]
    Calls,
    Any,
}

impl Shape {
    fn fits(self, value: &Value) -> bool {
        let has_id = |call: &Value| call["tool_use_id"].is_string();
        match self {
            Self::Text => value.is_string(),
            Self::TextOrNull => value.is_string() || value.is_null(),
            Self::Path => value.as_str().is_some_and(|path| path.starts_with('/')),
            Self::Flag => value.is_boolean(),
            Self::Calls => value.as_array().is_some_and(|calls| calls.iter().all(has_id)),
            Self::Any => true,
        }
    }
}

/// Each field that is read: its shape, the events that must have it, and what rests on it.
const FIELDS: [(&str, Shape, &[&str], Doubt); 13] = {
    const START: &str = "SessionStart";
    const PRE: &str = "PreToolUse";
    const PROMPT: &str = "PermissionRequest";
    const TURN: &str = "UserPromptSubmit";
    [
        ("session_id", Shape::Text, &[START, TURN, PRE, PROMPT], Doubt::Calls),
        ("cwd", Shape::Path, &[START, PRE], Doubt::Calls),
        // Without these two a decision is by `unknown`, which misleads only if someone was asked.
        ("transcript_path", Shape::TextOrNull, &[PROMPT], Doubt::Decisions),
        ("permission_mode", Shape::Text, &[PROMPT], Doubt::Decisions),
        ("tool_name", Shape::Text, &[PRE, PROMPT], Doubt::Calls),
        ("tool_input", Shape::Any, &[PRE, PROMPT], Doubt::Calls),
        ("tool_use_id", Shape::Text, &[PRE, "PostToolUse", "PostToolUseFailure"], Doubt::Calls),
        ("tool_calls", Shape::Calls, &["PostToolBatch"], Doubt::Decisions),
        ("prompt", Shape::Text, &[TURN], Doubt::Decisions),
        ("agent_id", Shape::Text, &[], Doubt::Calls),
        ("workspace_cwd", Shape::Path, &[], Doubt::Calls),
        ("tool_target_is_remote", Shape::Flag, &[], Doubt::Calls),
        ("review_only", Shape::Flag, &[], Doubt::Calls),
    ]
};

/// The fields that are as assumed, and what is wrong with the rest.
pub fn read(adapter: &dyn Adapter, mut fields: Map<String, Value>) -> (Payload, Vec<Mismatch>) {
    let Some(Value::String(event)) = fields.get("hook_event_name").cloned() else {
        return (Payload::default(), vec![Mismatch::of_calls("a hook's input names no event")]);
    };
    let mut mismatches = Vec::new();
    let is_known = adapter.events().contains(&&*event);
    if !is_known {
        let doubt = if fields.contains_key("tool_name") { Doubt::Calls } else { Doubt::Decisions };
        mismatches
            .push(Mismatch { doubt, detail: format!("the event {} is unknown", quoted(&event)) });
    }
    for (name, shape, events, doubt) in FIELDS {
        let is_needed = events.contains(&&*event);
        let detail = match fields.get(name) {
            Some(value) if shape.fits(value) => continue,
            None | Some(Value::Null) if !is_needed => None,
            None => Some(format!("{event} has no `{name}`")),
            Some(_) => Some(format!("`{name}` in {event} is not {shape}")),
        };
        fields.remove(name);
        // Only one event announces calls. The others tell what became of them.
        let doubt = if event == "PreToolUse" { doubt } else { Doubt::Decisions };
        mismatches.extend(detail.filter(|_| is_known).map(|detail| Mismatch { doubt, detail }));
    }
    let mode = fields.get("permission_mode").and_then(Value::as_str);
    if let Some(mode) =
        mode.filter(|mode| event == "PreToolUse" && !PERMISSION_MODES.contains(mode))
    {
        let detail = format!("the permission mode {} is unknown", quoted(mode));
        mismatches.push(Mismatch::of_decisions(detail));
    }
    let payload = serde_json::from_value(fields.into()).unwrap_or_else(|error| {
        mismatches.push(Mismatch::of_calls(format!("a hook's input cannot be read: {error}")));
        Payload::default()
    });
    (payload, mismatches)
}

/// A tool that an adapter does not know needs no understanding, unless its input shows that it
/// runs a command or changes a file.
pub fn check_unknown_tool(payload: &Payload) -> Result<(), Mismatch> {
    let has_any = |keys: &[&str]| keys.iter().any(|key| payload.tool_input.get(key).is_some());
    let acts = has_any(&["command", "cmd", "patch"])
        || (has_any(&["file_path"]) && has_any(&["content", "new_string", "edits"]));
    if acts {
        return Err(Mismatch::of_calls(format!(
            "the tool {} is unknown",
            quoted(&payload.tool_name)
        )));
    }
    Ok(())
}
