//! The list of supported agents, and what is asked of them all.

use observer_core::name::Name;

use super::{
    claude_code::ClaudeCode,
    codex::Codex,
    hermes,
    hooks::{adapter::Adapter, settings::Settings},
};
use crate::system::caller::Caller;

pub const HOW_TO_INSTALL: &str =
    "Run `observer install hermes` (or `claude-code`, or `codex --trust`)";
pub const HOOKED: [&dyn Adapter; 2] = [&ClaudeCode, &Codex];

/// The caller, with the folders that agents install themselves in added to their search for programs.
pub fn find_caller() -> anyhow::Result<Caller> {
    let mut caller = Caller::find()?;
    caller.also_search(hermes::program_folders(&caller))?;
    Ok(caller)
}

/// Why no hook would report, if `command` starts one of the agents that have hooks.
pub fn why_silent(caller: &Caller, command: &[Name]) -> Option<String> {
    let (adapter, argv) = command.iter().enumerate().find_map(|(at, word)| {
        let is_run = |adapter: &&dyn Adapter| word.as_path().ends_with(adapter.program());
        Some((HOOKED.into_iter().find(is_run)?, &command[at..]))
    })?;
    if let Some(cause) = adapter.why_hooks_are_off(caller, &std::env::current_dir().ok()?, argv) {
        return Some(format!("{cause} turns the hooks off"));
    }
    let settings = Settings::read(adapter.hooks_file(caller)).ok()?;
    let is_installed = settings.programs(adapter).iter().any(Option::is_some);
    is_installed
        .then(|| "The hooks are installed, but none ran; `observer doctor` checks them".into())
}
