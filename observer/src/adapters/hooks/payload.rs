//! What a hook is given. Claude Code and Codex share the shape.

use std::path::PathBuf;

use observer_core::{name::Name, protocol::Call};
use serde::Deserialize;
use serde_json::Value;

use super::mismatch::Mismatch;

const PATH_KEYS: [&str; 7] = ["path", "file", "dir", "folder", "dest", "target", "output"];
const CONTENT_KEYS: [&str; 3] = ["content", "text", "data"];
const MAX_NAMES: usize = 256;
const MAX_NAME: usize = 4096;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub hook_event_name: String,
    pub session_id: String,
    pub transcript_path: Option<PathBuf>,
    pub cwd: PathBuf,
    pub permission_mode: String,
    /// A subagent's.
    pub agent_id: Option<String>,
    pub tool_name: String,
    pub tool_input: Value,
    pub tool_use_id: String,
    pub tool_calls: Vec<Finished>,
    pub workspace_cwd: Option<PathBuf>,
    pub tool_target_is_remote: bool,
    /// The call is only rehearsed.
    pub review_only: bool,
    pub prompt: String,
    /// Why a conversation starts.
    pub source: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Finished {
    pub tool_use_id: String,
    pub tool_response: Value,
}

impl Payload {
    pub fn input(&self, key: &str) -> Option<&str> {
        self.tool_input.get(key)?.as_str()
    }

    /// An input that the tool cannot do without.
    pub fn needed(&self, key: &str) -> Result<&str, Mismatch> {
        let tool = &self.tool_name;
        self.input(key).ok_or_else(|| Mismatch::of_calls(format!("{tool} has no text in `{key}`")))
    }

    /// Whether the prompt is the person's. The agent also submits its own notices, and subagents' tasks.
    pub fn is_persons_message(&self) -> bool {
        self.agent_id.is_none() && !self.prompt.starts_with("<task-notification>")
    }

    /// Whether the agent fires this hook as it starts, and not later in its life.
    pub fn is_start(&self) -> bool {
        self.hook_event_name == "SessionStart" && self.source != "clear" && self.source != "compact"
    }

    /// The same for a call and its prompt, which has no id and may have more fields.
    pub fn subject(&self) -> String {
        let input = self.tool_input.get("command").unwrap_or(&self.tool_input);
        let all = serde_json::json!([self.session_id, self.agent_id, self.tool_name, input]);
        blake3::hash(all.to_string().as_bytes()).to_hex()[..16].into()
    }

    /// Of an MCP tool's arguments, only paths and URLs are sent: any other may be a file's contents.
    pub fn describe_served(&self, call: &mut Call) {
        call.any_service = true;
        let mut values = vec![("", &self.tool_input)];
        while let Some((key, value)) = values.pop()
            && call.urls.len() + call.writes.len() < MAX_NAMES
        {
            match value {
                Value::Object(fields) => {
                    values.extend(fields.iter().map(|(key, value)| (&**key, value)))
                }
                Value::Array(items) => values.extend(items.iter().map(|item| (key, item))),
                Value::String(text) if text.len() <= MAX_NAME && !text.contains('\n') => {
                    let key = key.to_lowercase();
                    if url::Url::parse(text).is_ok_and(|url| url.has_host()) {
                        call.urls.push(Name::from(&**text));
                    } else if PATH_KEYS.iter().any(|part| key.contains(part))
                        && !CONTENT_KEYS.iter().any(|part| key.contains(part))
                    {
                        call.writes.push(Name::from(&**text));
                    }
                }
                _ => {}
            }
        }
    }
}
