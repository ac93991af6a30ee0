//! Claude Code's settings, tools, transcript and telemetry.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{
    Adapter, Attributes,
    payload::Payload,
    projects,
    settings::{Settings, may_answer_prompts},
    transcript::Entry,
};
use crate::{
    caller::Caller,
    intake::protocol::{Call, Hello},
    name::Name,
    process,
    record::{By, Decision, Outcome},
};

const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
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
const MANAGED_SETTINGS: &str = "/etc/claude-code/managed-settings.json";

pub struct ClaudeCode;

fn project(caller: &Caller, payload: &Payload) -> PathBuf {
    caller.variable("CLAUDE_PROJECT_DIR").map_or_else(|| payload.cwd.clone(), PathBuf::from)
}

fn values(object: Option<&Value>) -> impl Iterator<Item = &Value> {
    object.and_then(Value::as_object).into_iter().flat_map(Map::values)
}

fn flag_values<'a>(argv: &'a [Name], flag: &'a str) -> impl Iterator<Item = &'a [u8]> {
    argv.iter().enumerate().filter_map(move |(at, word)| {
        match word.strip_prefix(flag.as_bytes())? {
            [] => argv.get(at + 1).map(|value| &**value),
            rest => rest.strip_prefix(b"="),
        }
    })
}

/// `source` is the same word in the transcript and in telemetry.
fn decision(outcome: Outcome, source: &str) -> Decision {
    let by = match (source, outcome) {
        ("user_temporary" | "user_permanent" | "user_reject" | "user_abort", _) => By::Person,
        ("config", Outcome::Refused) => By::Rule,
        ("hook", Outcome::Refused) => By::Guard,
        _ => By::Unknown,
    };
    Decision::new(outcome, by).noting(source)
}

impl ClaudeCode {
    /// The URLs of its remote MCP servers.
    fn servers(&self, caller: &Caller, payload: &Payload) -> Vec<String> {
        let project = project(caller, payload);
        let folder = caller.variable(HOME_VARIABLE).map_or_else(|| caller.home(), PathBuf::from);
        let own = Value::from(Settings::peek(folder.join(".claude.json")));
        let local = &own["projects"][&*project.to_string_lossy()];
        let files = self
            .plugins(caller)
            .into_iter()
            .chain(projects(&project).map(PathBuf::from))
            .map(|folder| folder.join(".mcp.json"));
        let shared: Vec<_> = files.map(|file| Value::from(Settings::peek(file))).collect();
        let lists = [&own, local].into_iter().chain(&shared);
        let servers = lists.flat_map(|list| values(list.get("mcpServers")));
        servers.filter_map(|server| Some(server["url"].as_str()?.into())).collect()
    }

    /// Their folders.
    fn plugins(&self, caller: &Caller) -> Vec<PathBuf> {
        let list = Settings::peek(self.home(caller).join("plugins/installed_plugins.json"));
        let installs = values(list.get("plugins")).filter_map(Value::as_array).flatten();
        installs.filter_map(|install| Some(install["installPath"].as_str()?.into())).collect()
    }
}

impl Adapter for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude-code"
    }

    fn program(&self) -> &'static str {
        "claude"
    }

    fn events(&self) -> &'static [&'static str] {
        &[
            "SessionStart",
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
        caller.variable(HOME_VARIABLE).map_or_else(|| caller.home().join(".claude"), PathBuf::from)
    }

    fn hooks_file(&self, caller: &Caller) -> PathBuf {
        self.home(caller).join("settings.json")
    }

    fn introduce(&self, hello: &mut Hello, caller: &Caller, payload: &Payload) {
        // As in `claude-code_2-1-358_harness`.
        hello.agent_version = caller
            .text("AI_AGENT")
            .and_then(|name| Some(name.split('_').nth(1)?.replace('-', ".")));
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
            hello.endpoints.extend(self.servers(caller, payload));
        }
    }

    fn describe(&self, call: &mut Call, payload: &Payload) {
        let input = |key| payload.input(key).map(Name::from);
        match &*payload.tool_name {
            "Bash" | "Monitor" => call.command = input("command"),
            "Write" | "Edit" | "MultiEdit" => call.writes.extend(input("file_path")),
            "NotebookEdit" => call.writes.extend(input("notebook_path")),
            "WebFetch" => call.urls.extend(input("url")),
            _ => {}
        }
    }

    fn asks_only_person(&self, caller: &Caller, payload: &Payload) -> bool {
        let agent = caller.text("CLAUDE_PID").and_then(|pid| pid.parse().ok());
        let argv = agent.map(process::argv).unwrap_or_default();
        let has_host = flag_values(&argv, "--permission-prompt-tool").any(|tool| tool == b"stdio");
        if !has_host && argv.iter().any(|word| matches!(&**word, b"-p" | b"--print")) {
            return false;
        }
        let project = project(caller, payload);
        let given =
            |flag| flag_values(&argv, flag).map(|value| project.join(Name::from(value).as_path()));
        let of_projects = projects(&project).flat_map(|folder| {
            ["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name))
        });
        let plugins = self.plugins(caller).into_iter().chain(given("--plugin-dir"));
        let files = [self.hooks_file(caller), MANAGED_SETTINGS.into()]
            .into_iter()
            .chain(of_projects)
            .chain(given("--settings"))
            .chain(plugins.map(|folder| folder.join("hooks/hooks.json")));
        let inline =
            flag_values(&argv, "--settings").filter_map(|text| serde_json::from_slice(text).ok());
        !files.map(Settings::peek).chain(inline).any(|settings| may_answer_prompts(self, &settings))
    }

    fn transcript(&self, payload: &Payload, conversation: &str) -> Option<PathBuf> {
        let main = payload.transcript_path.as_ref()?;
        Some(match conversation {
            id if id == payload.session_id => main.clone(),
            id => main.with_extension("").join(format!("subagents/agent-{id}.jsonl")),
        })
    }

    fn read_entry(&self, line: &Value, call: &str) -> Option<Entry> {
        let blocks = line["message"]["content"].as_array()?;
        if blocks.iter().any(|block| block["id"] == call) {
            return Some(Entry::Asked { folder: None });
        }
        blocks.iter().find(|block| block["tool_use_id"] == call)?;
        let made = &line["permissionDecision"];
        let is_dismissed =
            line["toolDenialByPerson"] == true && line["toolDenialBeforeRun"] == true;
        let source = made["source"].as_str().filter(|_| made["decision"] == "reject");
        let source = source.or(is_dismissed.then_some("user_reject"));
        Some(Entry::Finished { refusal: source.map(|source| decision(Outcome::Refused, source)) })
    }

    /// Not a person's: those words are also said of a call that was interrupted as it ran.
    fn refusal_in(&self, result: &str) -> Option<Decision> {
        let source = match result {
            _ if result.starts_with("Permission to use ") && result.contains(" denied") => "config",
            _ if result.starts_with("PreToolUse:") => "hook",
            _ => return None,
        };
        Some(decision(Outcome::Refused, source))
    }

    fn decision_in<'a>(&self, event: &'a Attributes) -> Option<(&'a str, Decision)> {
        let field = |name: &str| event.get(name).map(String::as_str);
        let outcome = match (field("event.name")?, field("decision")?, field("source")?) {
            // A rule, a mode or a harmless command: it does not say which.
            (_, "accept", "config") => return None,
            ("tool_decision", "accept", _) => Outcome::Allowed,
            ("tool_decision", "reject", _) => Outcome::Refused,
            _ => return None,
        };
        Some((field("tool_use_id")?, decision(outcome, field("source")?)))
    }
}
