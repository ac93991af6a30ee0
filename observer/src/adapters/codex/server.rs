//! Asks Codex itself, through its app server, whether it trusts our hooks, and has it trust them.

use std::{
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdin, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use observer_core::{hint::Hint, name::Escaped};
use serde_json::{Map, Value, json};

use super::hook::Codex;
use crate::{
    adapters::{
        hooks::{
            adapter::{Adapter, TURN_EVENT},
            settings::is_ours,
        },
        user_file,
    },
    system::caller::Caller,
};

const PATIENCE: Duration = Duration::from_secs(20);

pub struct Server<'a> {
    caller: &'a Caller,
    child: Child,
    requests: ChildStdin,
    replies: Receiver<Value>,
}

/// Where Codex notes which hooks it trusts.
fn config_file(caller: &Caller) -> PathBuf {
    Codex.home(caller).join("config.toml")
}

impl<'a> Server<'a> {
    pub fn start(caller: &'a Caller) -> Result<Self> {
        let program = caller.find_program(Codex.program().as_ref());
        let program = program.context("`codex` is not on the PATH")?;
        user_file::check_links(&config_file(caller))?;
        let mut child = caller
            .command(program.as_os_str(), || Ok(()))
            .arg("app-server")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let (requests, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            let lines = BufReader::new(output).lines().map_while(Result::ok);
            lines
                .filter_map(|line| serde_json::from_str(&line).ok())
                .try_for_each(|reply| sender.send(reply))
        });
        let mut server = Self { caller, child, requests, replies };
        let client = json!({"name": "observer", "version": env!("CARGO_PKG_VERSION")});
        server.ask("initialize", &json!({"clientInfo": client}))?;
        // If it has gone, the next request says so.
        writeln!(server.requests, "{}", json!({"method": "initialized"})).ok();
        Ok(server)
    }

    fn ask(&mut self, method: &str, params: &Value) -> Result<Value> {
        let silent =
            || format!("`codex app-server` did not answer `{method}`. Does `codex` start?");
        writeln!(self.requests, "{}", json!({"id": method, "method": method, "params": params}))
            .ok()
            .with_context(silent)?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let mut reply = self.replies.recv_timeout(left).ok().with_context(silent)?;
            if reply["id"] == method {
                match reply["error"]["message"].as_str() {
                    Some(message) => bail!("Codex refused `{method}`: {}", Escaped(message)),
                    None => return Ok(reply["result"].take()),
                }
            }
        }
    }

    /// Those of our hooks that Codex would skip.
    pub fn skipped_hooks(&mut self) -> Result<Vec<Value>> {
        let file = Codex.hooks_file(self.caller);
        let listed = self.ask("hooks/list", &json!({"cwds": [self.caller.home()]}))?;
        let all = listed["data"][0]["hooks"].as_array().into_iter().flatten();
        let ours: Vec<_> =
            all.filter(|hook| hook["source"] == "user" && is_ours(Codex.name(), hook)).collect();
        if ours.len() < Codex.events().iter().filter(|event| **event != TURN_EVENT).count() {
            let config = config_file(self.caller);
            toml::from_str::<toml::Table>(&user_file::read(&config)?)
                .with_context(|| format!("{} is not valid TOML", config.display()))?;
            if let Some(cause) = Codex.why_hooks_are_off(self.caller, &self.caller.home(), &[]) {
                bail!("{cause} turns the hooks off");
            }
            return Err(anyhow!("Codex does not load the hooks in {}", file.display())
                .hint("Upgrade Codex."));
        }
        let is_skipped =
            |hook: &&Value| hook["trustStatus"] != "trusted" || hook["enabled"] == false;
        Ok(ours.into_iter().filter(is_skipped).cloned().collect())
    }

    pub fn trust_hooks(&mut self) -> Result<()> {
        let state = |hook: &Value| {
            let state = json!({"trusted_hash": hook["currentHash"], "enabled": true});
            Some((hook["key"].as_str()?.to_owned(), state))
        };
        let states: Map<_, _> = self.skipped_hooks()?.iter().filter_map(state).collect();
        if !states.is_empty() {
            let edit =
                json!({"keyPath": "hooks.state", "value": states, "mergeStrategy": "upsert"});
            let params = json!({"edits": [edit], "reloadUserConfig": true});
            user_file::keep_through(&config_file(self.caller), || {
                self.ask("config/batchWrite", &params).map(drop)
            })?;
        }
        ensure!(self.skipped_hooks()?.is_empty(), "Codex still does not trust the hooks");
        Ok(())
    }
}

impl Drop for Server<'_> {
    /// Its launcher passes this signal on, as it could not a kill.
    fn drop(&mut self) {
        let pid = nix::unistd::Pid::from_raw(self.child.id().cast_signed());
        nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).ok();
    }
}
