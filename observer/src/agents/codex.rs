//! Codex's settings, tools, transcript and telemetry.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use super::{
    Adapter, Attributes,
    payload::Payload,
    projects,
    settings::{Settings, may_answer_prompts},
    transcript::{Entry, Transcript},
};
use crate::{
    caller::Caller,
    intake::protocol::{Call, Hello},
    name::Name,
    record::{By, Decision, Outcome},
};

const SYSTEM_FOLDER: &str = "/etc/codex";

pub struct Codex;

fn config(folder: &Path) -> Map<String, Value> {
    let text = fs::read_to_string(folder.join("config.toml")).unwrap_or_default();
    toml::from_str(&text).unwrap_or_default()
}

/// The strings under keys like `base_url`, at any depth.
fn urls(config: &Map<String, Value>, found: &mut Vec<String>) {
    for (key, value) in config {
        match value {
            Value::Object(inner) => urls(inner, found),
            Value::String(url) if key.ends_with("url") || key == "endpoint" => {
                found.push(url.clone())
            }
            _ => {}
        }
    }
}

fn describe_patch(call: &mut Call, text: &str) {
    for line in text.lines().filter_map(|line| line.trim().strip_prefix("*** ")) {
        match line.split_once(": ") {
            Some(("Add File" | "Update File", path)) => call.writes.push(path.into()),
            Some(("Delete File", path)) => call.deletes.push(path.into()),
            Some(("Move to", path)) => {
                call.deletes.extend(call.writes.pop());
                call.writes.push(path.into());
            }
            _ => {}
        }
    }
}

impl Codex {
    fn settings_folders(&self, caller: &Caller, payload: &Payload) -> Vec<PathBuf> {
        let of_projects = projects(&payload.cwd).map(|folder| folder.join(".codex"));
        of_projects.chain([self.home(caller), SYSTEM_FOLDER.into()]).collect()
    }
}

impl Adapter for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn program(&self) -> &'static str {
        "codex"
    }

    fn events(&self) -> &'static [&'static str] {
        &["SessionStart", "PreToolUse", "PermissionRequest", "PostToolUse", "Stop"]
    }

    fn home(&self, caller: &Caller) -> PathBuf {
        caller.variable("CODEX_HOME").map_or_else(|| caller.home().join(".codex"), PathBuf::from)
    }

    fn hooks_file(&self, caller: &Caller) -> PathBuf {
        self.home(caller).join("hooks.json")
    }

    fn introduce(&self, hello: &mut Hello, caller: &Caller, payload: &Payload) {
        hello.places.insert("project".into(), projects(&payload.cwd).map(Name::of).collect());
        let package = caller.variable("CODEX_MANAGED_PACKAGE_ROOT").map(Name::of);
        hello.places.insert("agent_code".into(), package.into_iter().collect());
        hello.models.extend(caller.text("OPENAI_BASE_URL"));
        for folder in self.settings_folders(caller, payload) {
            let config = config(&folder);
            if let Some(Value::Object(providers)) = config.get("model_providers") {
                urls(providers, &mut hello.models);
            }
            urls(&config, &mut hello.endpoints);
        }
    }

    fn describe(&self, call: &mut Call, payload: &Payload) {
        call.remote = payload.tool_target_is_remote.then(|| "another environment".into());
        let Some(text) = payload.input("command") else { return };
        if payload.tool_name == "apply_patch" {
            call.cwd = payload.workspace_cwd.as_ref().map(Name::of).or(call.cwd.take());
            return describe_patch(call, text);
        }
        call.command = Some(text.into());
        // The hook is not told which folder the command is to run in.
        let transcript = Transcript::read(payload.transcript_path.as_deref());
        if let Some(Entry::Asked { folder: Some(folder) }) =
            transcript.entries(self, &payload.tool_use_id).next()
        {
            call.cwd = Some(Name::of(payload.cwd.join(folder)));
        }
    }

    fn asks_only_person(&self, caller: &Caller, payload: &Payload) -> bool {
        const REVIEWER: &str = "approvals_reviewer";
        let folders = self.settings_folders(caller, payload);
        let mut settings = folders
            .iter()
            .flat_map(|folder| [config(folder), Settings::peek(folder.join("hooks.json"))]);
        let transcript = Transcript::read(payload.transcript_path.as_deref());
        let turn =
            transcript.mentioning("turn_context").find(|line| line["type"] == "turn_context");
        let is_user = |reviewer: &Value| reviewer.is_null() || reviewer == "user";
        turn.is_none_or(|turn| is_user(&turn["payload"][REVIEWER]))
            && settings.all(|settings| {
                settings.get(REVIEWER).is_none_or(is_user) && !may_answer_prompts(self, &settings)
            })
    }

    fn transcript(&self, payload: &Payload, _conversation: &str) -> Option<PathBuf> {
        payload.transcript_path.clone()
    }

    fn read_entry(&self, line: &Value, call: &str) -> Option<Entry> {
        let (event, item) = (&line["payload"], &line["payload"]["item"]);
        if item["id"] == call && item["status"] == "declined" {
            let refusal = Decision::new(Outcome::Refused, By::Unknown).noting("declined");
            return Some(Entry::Finished { refusal: Some(refusal) });
        }
        match event["type"].as_str().filter(|_| event["call_id"] == call)? {
            "function_call" | "custom_tool_call" => {
                let arguments = event["arguments"].as_str().unwrap_or_default();
                let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
                Some(Entry::Asked { folder: arguments["workdir"].as_str().map(PathBuf::from) })
            }
            "function_call_output" | "custom_tool_call_output" => Some(Entry::Finished {
                refusal: event["output"].as_str().and_then(|output| self.refusal_in(output)),
            }),
            _ => None,
        }
    }

    /// What a command printed never comes first.
    fn refusal_in(&self, result: &str) -> Option<Decision> {
        let rejection =
            result.strip_prefix(r#"exec_command failed: CreateProcess { message: "Rejected(\""#);
        let by = match rejection {
            Some(cause) if cause.starts_with("rejected by user") => By::Person,
            Some(cause) if cause.contains("` rejected: ") => By::Rule,
            None if result.starts_with("patch rejected by user") => By::Person,
            None if result.starts_with("patch rejected: ") => By::Rule,
            None if result.starts_with("Command blocked by PreToolUse hook") => By::Guard,
            _ => return None,
        };
        Some(Decision::new(Outcome::Refused, by))
    }

    fn decision_in<'a>(&self, event: &'a Attributes) -> Option<(&'a str, Decision)> {
        let field = |name: &str| event.get(name).map(String::as_str);
        let (answer, source) = (field("decision")?, field("source")?);
        let outcome = match (field("event.name")?, answer) {
            ("codex.tool_decision", "denied" | "abort") => Outcome::Refused,
            ("codex.tool_decision", _) if answer.starts_with("approved") => Outcome::Allowed,
            _ => return None,
        };
        let by = match source {
            "User" => By::Person,
            "AutomatedReviewer" => By::Model,
            // A rule, a mode or no need to ask: it does not say which.
            "Config" if outcome == Outcome::Allowed => return None,
            _ => By::Unknown,
        };
        Some((field("call_id")?, Decision::new(outcome, by).noting(answer)))
    }
}
