//! Reads Codex's hook inputs, transcript and telemetry.

use std::{
    iter,
    os::unix::process::parent_id,
    path::{Path, PathBuf},
};

use observer_core::{
    name::Name,
    protocol::{Call, Hello},
    record::{By, Decision, Outcome},
};
use serde_json::{Map, Value};

use super::settings::{self, REVIEWER, Setup, is_user};
use crate::{
    adapters::hooks::{
        adapter::{Adapter, TURN_EVENT},
        assumptions::check_unknown_tool,
        event::{Attributes, answer_in},
        lookup::projects,
        mismatch::{Mismatch, quoted, unknown_answer},
        payload::Payload,
        settings::Settings,
        transcript::{self, Entry, Transcript},
    },
    system::{caller::Caller, process},
};

/// A hook's shell may start it through other programs.
const MAX_ANCESTORS: usize = 4;

pub struct Codex;

/// The process that started this hook, and its executable.
fn own_process() -> Option<(u32, PathBuf)> {
    let above = iter::successors(Some(parent_id()), |pid| Some(process::Entry::of(*pid)?.parent));
    above.take(MAX_ANCESTORS).find_map(|pid| {
        let program = process::open(pid)?.exe().ok()?;
        Name::of(program.file_name()?).starts_with(b"codex").then_some((pid, program))
    })
}

fn packaged_version(program: &Path) -> Option<String> {
    let package = Settings::peek(program.parent()?.with_file_name("codex-package.json"));
    Some(package.get("version")?.as_str()?.into())
}

/// What the transcript says of the conversation's start.
fn opening(payload: &Payload) -> Value {
    let line = payload.transcript_path.as_deref().and_then(transcript::first_line);
    line.and_then(|line| line.get("payload").cloned()).unwrap_or_default()
}

/// What the transcript says of the present turn.
fn turn(transcript: &Transcript) -> Value {
    let line = transcript.mentioning("turn_context").find(|line| line["type"] == "turn_context");
    line.and_then(|line| line.get("payload").cloned()).unwrap_or_default()
}

/// The folder whose settings apply. A tool's `cwd` is wherever the model sent it.
fn own_folder<'a>(payload: &'a Payload, recorded: &'a Value) -> &'a Path {
    let recorded = recorded["cwd"].as_str().filter(|_| !payload.tool_name.is_empty());
    recorded.map_or(&payload.cwd, Path::new)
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

fn describe_patch(call: &mut Call, text: &str) -> Result<(), Mismatch> {
    for line in text.lines() {
        let Some(heading) = line.trim().strip_prefix("*** ") else { continue };
        match heading.split_once(": ") {
            Some(("Add File" | "Update File", path)) => call.writes.push(path.into()),
            Some(("Delete File", path)) => call.deletes.push(path.into()),
            Some(("Move to", path)) => {
                call.deletes.extend(call.writes.pop());
                call.writes.push(path.into());
            }
            // An indented line may be the file's own.
            Some((action, _)) if action != "Environment ID" && line.starts_with('*') => {
                return Err(Mismatch::of_calls(format!(
                    "{} in a patch is unknown",
                    quoted(action)
                )));
            }
            _ => {}
        }
    }
    if call.writes.is_empty() && call.deletes.is_empty() {
        return Err(Mismatch::of_calls("no file could be found in a patch"));
    }
    Ok(())
}

impl Codex {
    /// The end of a script in code mode, with the refusal that stopped it.
    fn read_script_output(&self, parts: &[Value]) -> Option<Entry> {
        let (status, last) = (parts.first()?["text"].as_str(), parts.last()?["text"].as_str());
        let status = status.unwrap_or_default();
        let error = last.and_then(|text| text.strip_prefix("Script error:\n"));
        let error = error.filter(|_| status.starts_with("Script failed"));
        let decision = error.and_then(|error| self.refusal_in(error));
        (!status.starts_with("Script running")).then_some(Entry::Finished { decision })
    }
}

impl Adapter for Codex {
    fn name(&self) -> &'static str {
        settings::NAME
    }

    fn program(&self) -> &'static str {
        settings::NAME
    }

    fn events(&self) -> &'static [&'static str] {
        &["SessionStart", TURN_EVENT, "PreToolUse", "PermissionRequest", "PostToolUse", "Stop"]
    }

    fn home(&self, caller: &Caller) -> PathBuf {
        settings::home(caller)
    }

    fn hooks_file(&self, caller: &Caller) -> PathBuf {
        self.home(caller).join("hooks.json")
    }

    fn why_hooks_are_off(&self, caller: &Caller, cwd: &Path, argv: &[Name]) -> Option<String> {
        Setup { caller, cwd, argv }.why_hooks_are_off()
    }

    fn introduce(&self, hello: &mut Hello, caller: &Caller, payload: &Payload) {
        let (own, opening) = (own_process(), opening(payload));
        // A resumed conversation's transcript has the version that began it.
        let packaged = own.as_ref().and_then(|(_, program)| packaged_version(program));
        hello.agent_version = packaged.or_else(|| Some(opening["cli_version"].as_str()?.into()));
        let cwd = own_folder(payload, &opening);
        hello.places.insert("project".into(), projects(cwd).map(Name::of).collect());
        let package = caller.variable("CODEX_MANAGED_PACKAGE_ROOT").map(Name::of);
        hello.places.insert("agent_code".into(), package.into_iter().collect());
        hello.models.extend(caller.text("OPENAI_BASE_URL"));
        let argv = own.map(|(pid, _)| process::argv(pid)).unwrap_or_default();
        for layer in (Setup { caller, cwd, argv: &argv }).layers() {
            if let Some(Value::Object(providers)) = layer.values.get("model_providers") {
                urls(providers, &mut hello.models);
            }
            urls(&layer.values, &mut hello.endpoints);
        }
    }

    fn describe(&self, call: &mut Call, payload: &Payload) -> Result<(), Mismatch> {
        call.remote = payload.tool_target_is_remote.then(|| "another environment".into());
        match &*payload.tool_name {
            "apply_patch" => {
                call.cwd = payload.workspace_cwd.as_ref().map(Name::of).or(call.cwd.take());
                describe_patch(call, payload.needed("command")?)?;
            }
            "Bash" => {
                call.command = Some(payload.needed("command")?.into());
                // Older versions give the turn's folder, even if the command is to run in another.
                let transcript = Transcript::read(payload.transcript_path.as_deref());
                if let Some(Entry::Asked { folder: Some(folder) }) =
                    self.entries(&transcript, &payload.tool_use_id).into_iter().next()
                    && turn(&transcript)["cwd"].as_str() == payload.cwd.to_str()
                {
                    call.cwd = Some(Name::of(payload.cwd.join(folder)));
                }
            }
            "view_image" | "read_file" => {
                let path = payload.input("path").or(payload.input("file_path"));
                call.reads.extend(path.map(Name::from));
            }
            _ => check_unknown_tool(payload)?,
        }
        Ok(())
    }

    fn asks_only_person(&self, caller: &Caller, payload: &Payload) -> Result<bool, Mismatch> {
        let turn = turn(&Transcript::read(payload.transcript_path.as_deref()));
        // A long turn's start lies beyond the part that is read.
        let recorded = if turn.is_null() { opening(payload) } else { turn };
        let cwd = own_folder(payload, &recorded);
        let argv = own_process().map(|(pid, _)| process::argv(pid)).unwrap_or_default();
        Ok(is_user(&recorded[REVIEWER]) && Setup { caller, cwd, argv: &argv }.asks_only_person())
    }

    fn transcript(&self, payload: &Payload, _conversation: &str) -> Option<PathBuf> {
        payload.transcript_path.clone()
    }

    fn read_entry(&self, line: &Value, call: &str) -> Option<Entry> {
        let (event, item) = (&line["payload"], &line["payload"]["item"]);
        if item["id"] == call && item["status"] == "declined" {
            let refusal = Decision::new(Outcome::Refused, By::Unknown).noting("declined");
            return Some(Entry::Finished { decision: Some(refusal) });
        }
        match event["type"].as_str().filter(|_| event["call_id"] == call)? {
            "function_call" | "custom_tool_call" => {
                let arguments = event["arguments"].as_str().unwrap_or_default();
                let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
                Some(Entry::Asked { folder: arguments["workdir"].as_str().map(PathBuf::from) })
            }
            "function_call_output" | "custom_tool_call_output" => match &event["output"] {
                Value::Array(parts) if !parts.is_empty() => self.read_script_output(parts),
                Value::String(text) if text.starts_with("Script running") => None,
                output => Some(Entry::Finished {
                    decision: output.as_str().and_then(|output| self.refusal_in(output)),
                }),
            },
            _ => None,
        }
    }

    /// A script's call has only its item.
    fn is_about(&self, line: &Value, call: &str) -> bool {
        line["payload"]["item"]["id"] == call || self.read_entry(line, call).is_some()
    }

    fn check_transcript(&self, transcript: &Transcript, call: &str) -> Result<(), Mismatch> {
        for line in transcript.mentioning(call) {
            let item = &line["payload"]["item"];
            if let Some(status) = item["status"].as_str().filter(|_| item["id"] == call)
                && !matches!(
                    status,
                    "in_progress" | "inProgress" | "completed" | "failed" | "declined"
                )
            {
                let detail = format!("the transcript has the unknown status {}", quoted(status));
                return Err(Mismatch::of_decisions(detail));
            }
        }
        Ok(())
    }

    /// In code mode the model calls `exec`, whose script makes the calls that the hooks hear of.
    fn script_of(&self, payload: &Payload) -> Option<String> {
        let transcript = Transcript::read(payload.transcript_path.as_deref());
        let steps = transcript.mentioning("call_id").filter(|line| line["type"] == "response_item");
        let is_call = |line: &Value| {
            line["payload"]["type"].as_str().is_some_and(|own| own.ends_with("_call"))
        };
        let [open] = &steps.take_while(is_call).take(2).collect::<Vec<_>>()[..] else {
            return None;
        };
        let id = open["payload"]["call_id"].as_str()?;
        matches!(open["payload"]["name"].as_str()?, "exec" | "wait").then(|| id.into())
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

    fn decision_event(&self) -> (&'static str, &'static str) {
        ("codex.tool_decision", "call_id")
    }

    fn decision_in(&self, event: &Attributes) -> Result<Option<Decision>, Mismatch> {
        let (answer, source) = answer_in(event)?;
        let unknown = || unknown_answer("a telemetry event", answer, source);
        let outcome = match answer {
            _ if answer.starts_with("approved") => Outcome::Allowed,
            // The rest is about a host that the command asked for.
            "denied_with_network_policy_deny" => return Ok(None),
            "denied" | "abort" | "timed_out" => Outcome::Refused,
            _ => return Err(unknown()),
        };
        let by = match source {
            _ if answer == "timed_out" => By::Timeout,
            "User" => By::Person,
            "AutomatedReviewer" => By::Model,
            // A rule, a mode or no need to ask: it does not say which.
            "Config" if outcome == Outcome::Allowed => return Ok(None),
            "Config" => By::Unknown,
            _ => return Err(unknown()),
        };
        Ok(Some(Decision::new(outcome, by).noting(answer)))
    }
}
