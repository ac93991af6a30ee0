//! Reads Claude Code's hook inputs, transcript and telemetry.

use std::path::{Path, PathBuf};

use observer_core::{
    name::Name,
    protocol::{Call, Hello},
    record::{By, Decision, Outcome},
};
use serde_json::Value;

use super::settings::{self, HOME_VARIABLE, Setup, plugins, values};
use crate::{
    adapters::hooks::{
        adapter::{Adapter, TURN_EVENT},
        assumptions::check_unknown_tool,
        event::{Attributes, answer_in},
        lookup::projects,
        mismatch::{Mismatch, unknown_answer},
        payload::Payload,
        settings::Settings,
        transcript::{Entry, Transcript},
    },
    system::{caller::Caller, process},
};

const MODEL_VARIABLES: [&str; 4] = [
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_BEDROCK_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "ANTHROPIC_FOUNDRY_BASE_URL",
];
const TELEMETRY_VARIABLES: [&str; 3] = [
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT",
    "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
];

pub struct ClaudeCode;

fn project(caller: &Caller, payload: &Payload) -> PathBuf {
    caller.variable("CLAUDE_PROJECT_DIR").map_or_else(|| payload.cwd.clone(), PathBuf::from)
}

fn version(caller: &Caller, payload: &Payload) -> Option<String> {
    // As in `claude-code_2-1-358_harness`.
    let name = caller.text("AI_AGENT").unwrap_or_default();
    let own = name.strip_prefix("claude-code_").and_then(|rest| rest.split('_').next());
    own.map(|version| version.replace('-', ".")).or_else(|| {
        let transcript = Transcript::read(payload.transcript_path.as_deref());
        transcript.mentioning("version").find_map(|line| Some(line["version"].as_str()?.into()))
    })
}

/// What the classifier of auto mode made of a call.
#[derive(Clone, Copy)]
enum Review {
    NotAsked,
    Answered,
    Failed,
}

/// `answer` and `source` are the same words in the transcript and in telemetry. `None` if they are
/// unknown ones.
fn decision(answer: &str, source: &str, review: Review) -> Option<Decision> {
    let outcome = match answer {
        "accept" => Outcome::Allowed,
        "reject" => Outcome::Refused,
        _ => return None,
    };
    let (by, detail) = match (source, outcome, review) {
        ("user_temporary" | "user_permanent" | "user_reject" | "user_abort", ..) => {
            (By::Person, source)
        }
        ("config", _, Review::Answered) => (By::Model, "auto mode"),
        ("config", Outcome::Refused, Review::Failed) => (By::Rule, "auto mode had no answer"),
        ("config", Outcome::Refused, _) => (By::Rule, source),
        ("hook", Outcome::Refused, _) => (By::Guard, source),
        ("config" | "hook", ..) => return Some(Decision::new(outcome, By::Unknown)),
        _ => return None,
    };
    Some(Decision::new(outcome, by).noting(detail))
}

/// The decision on the transcript's line that has a call's result.
fn recorded_decision(line: &Value) -> Result<Option<Decision>, Mismatch> {
    let made = &line["permissionDecision"];
    let is_dismissed = line["toolDenialByPerson"] == true && line["toolDenialBeforeRun"] == true;
    if is_dismissed && made["decision"] != "reject" {
        return Ok(decision("reject", "user_reject", Review::NotAsked));
    }
    if made.is_null() {
        return Ok(None);
    }
    let field = |name| made[name].as_str().unwrap_or_default();
    let review = match (field("reasonType"), field("reasonCode")) {
        ("classifier", "" | "classifier:auto-mode") => Review::Answered,
        ("classifier", _) => Review::Failed,
        _ => Review::NotAsked,
    };
    let (answer, source) = (field("decision"), field("source"));
    let known = decision(answer, source, review);
    known.map(Some).ok_or_else(|| unknown_answer("the transcript", answer, source))
}

fn has_block(line: &Value, key: &str, call: &str) -> bool {
    line["message"]["content"].as_array().into_iter().flatten().any(|block| block[key] == call)
}

/// The URLs of its remote MCP servers.
fn servers(caller: &Caller, payload: &Payload) -> Vec<String> {
    let project = project(caller, payload);
    let folder = caller.variable(HOME_VARIABLE).map_or_else(|| caller.home(), PathBuf::from);
    let own = Value::from(Settings::peek(folder.join(".claude.json")));
    let local = &own["projects"][&*project.to_string_lossy()];
    let files = plugins(caller)
        .into_iter()
        .chain(projects(&project).map(PathBuf::from))
        .map(|folder| folder.join(".mcp.json"));
    let shared: Vec<_> = files.map(|file| Value::from(Settings::peek(file))).collect();
    let lists = [&own, local].into_iter().chain(&shared);
    let servers = lists.flat_map(|list| values(list.get("mcpServers")));
    servers.filter_map(|server| Some(server["url"].as_str()?.into())).collect()
}

impl Adapter for ClaudeCode {
    fn name(&self) -> &'static str {
        settings::NAME
    }

    fn program(&self) -> &'static str {
        settings::PROGRAM
    }

    fn events(&self) -> &'static [&'static str] {
        &[
            "SessionStart",
            TURN_EVENT,
            "PreToolUse",
            "PermissionRequest",
            "PostToolUse",
            "PostToolUseFailure",
            "PostToolBatch",
            "Stop",
            "SessionEnd",
        ]
    }

    fn home(&self, caller: &Caller) -> PathBuf {
        settings::home(caller)
    }

    fn hooks_file(&self, caller: &Caller) -> PathBuf {
        settings::hooks_file(caller)
    }

    fn why_hooks_are_off(&self, caller: &Caller, cwd: &Path, argv: &[Name]) -> Option<String> {
        Setup { caller, project: cwd, argv }.why_hooks_are_off()
    }

    fn introduce(&self, hello: &mut Hello, caller: &Caller, payload: &Payload) {
        hello.agent_version = version(caller, payload);
        hello
            .places
            .insert("project".into(), projects(&project(caller, payload)).map(Name::of).collect());
        let temp = caller.variable("CLAUDE_CODE_TMPDIR").map(Name::of);
        hello.places.entry("temp".into()).or_default().extend(temp);
        hello.models.extend(MODEL_VARIABLES.iter().filter_map(|name| caller.text(name)));
        if let Some(region) = caller.text("AWS_REGION") {
            let services = ["bedrock-runtime", "bedrock", "sts", "portal.sso", "oidc"];
            hello.endpoints.extend(services.map(|name| format!("{name}.{region}.amazonaws.com")));
        }
        let region = caller.text("CLOUD_ML_REGION");
        hello.endpoints.extend(region.map(|region| format!("{region}-aiplatform.googleapis.com")));
        hello.endpoints.extend(TELEMETRY_VARIABLES.iter().filter_map(|name| caller.text(name)));
        // Its list of servers can run to megabytes.
        if payload.hook_event_name == "SessionStart" {
            hello.endpoints.extend(servers(caller, payload));
        }
    }

    fn describe(&self, call: &mut Call, payload: &Payload) -> Result<(), Mismatch> {
        let input = |key| payload.input(key).map(Name::from);
        let needed = |key| payload.needed(key).map(Name::from);
        match &*payload.tool_name {
            "Bash" => call.command = Some(needed("command")?),
            // It can also watch a socket.
            "Monitor" => call.command = input("command"),
            "Write" | "Edit" | "MultiEdit" => call.writes.push(needed("file_path")?),
            "NotebookEdit" => call.writes.push(needed("notebook_path")?),
            "WebFetch" => call.urls.push(needed("url")?),
            "Read" => call.reads.extend(input("file_path")),
            "Grep" | "Glob" => call.reads.extend(input("path")),
            _ => check_unknown_tool(payload)?,
        }
        Ok(())
    }

    fn asks_only_person(&self, caller: &Caller, payload: &Payload) -> Result<bool, Mismatch> {
        let agent = caller.text("CLAUDE_PID").and_then(|pid| pid.parse().ok());
        // Without its flags, a hook among them would go unnoticed.
        let agent = agent.ok_or_else(|| Mismatch::of_decisions("its hooks get no `CLAUDE_PID`"))?;
        let (project, argv) = (project(caller, payload), process::argv(agent));
        Ok(Setup { caller, project: &project, argv: &argv }.asks_only_person())
    }

    fn transcript(&self, payload: &Payload, conversation: &str) -> Option<PathBuf> {
        let main = payload.transcript_path.as_ref()?;
        Some(match conversation {
            id if id == payload.session_id => main.clone(),
            id => main.with_extension("").join(format!("subagents/agent-{id}.jsonl")),
        })
    }

    fn read_entry(&self, line: &Value, call: &str) -> Option<Entry> {
        if has_block(line, "id", call) {
            return Some(Entry::Asked { folder: None });
        }
        has_block(line, "tool_use_id", call)
            .then(|| Entry::Finished { decision: recorded_decision(line).ok().flatten() })
    }

    fn check_transcript(&self, transcript: &Transcript, call: &str) -> Result<(), Mismatch> {
        let result = transcript.mentioning(call).find(|line| has_block(line, "tool_use_id", call));
        let Some(result) = result else { return Ok(()) };
        // A call that was cancelled has none, but then another has.
        let has_any = || transcript.mentioning("permissionDecision").next().is_some();
        if recorded_decision(&result)?.is_none() && !has_any() {
            return Err(Mismatch::of_decisions("the transcript has no `permissionDecision`"));
        }
        Ok(())
    }

    /// Not a person's: those words are also said of a call that was interrupted as it ran.
    fn refusal_in(&self, result: &str) -> Option<Decision> {
        const REVIEWED: &str = "Permission for this action was denied by the Claude Code auto mode";
        let (source, review) = match result {
            _ if result.starts_with("Permission to use ") && result.contains(" denied") => {
                ("config", Review::NotAsked)
            }
            _ if result.starts_with(REVIEWED) => ("config", Review::Answered),
            _ if result.starts_with("PreToolUse:") => ("hook", Review::NotAsked),
            _ => return None,
        };
        decision("reject", source, review)
    }

    fn decision_event(&self) -> (&'static str, &'static str) {
        ("tool_decision", "tool_use_id")
    }

    fn decision_in(&self, event: &Attributes) -> Result<Option<Decision>, Mismatch> {
        let (answer, source) = answer_in(event)?;
        let review = match event.get("classifier_verdict").map(String::as_str) {
            None => Review::NotAsked,
            Some("allow" | "block") => Review::Answered,
            Some(_) => Review::Failed,
        };
        let decision = decision(answer, source, review)
            .ok_or_else(|| unknown_answer("a telemetry event", answer, source))?;
        // A rule, a mode or a harmless command: it does not say which.
        Ok(Some(decision).filter(|own| own.by != By::Unknown || source != "config"))
    }
}
