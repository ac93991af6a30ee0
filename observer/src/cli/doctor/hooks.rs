//! Whether an agent's hooks are installed, and will run.

use std::env;

use anyhow::{Result, bail, ensure};

use crate::{
    adapters::{Adapter, Codex, codex_server::Server, settings::Settings},
    system::caller::Caller,
};

/// `None` if they were never installed.
pub fn check(adapter: &dyn Adapter, caller: &Caller) -> Result<Option<String>> {
    let settings = Settings::read(adapter.hooks_file(caller))?;
    let (file, name, programs) =
        (settings.path.display(), adapter.name(), settings.programs(adapter));
    if programs.iter().all(Option::is_none) {
        return Ok(None);
    }
    for program in programs {
        let Some(program) = program else {
            bail!("some hooks are missing from {file}. Run `observer install {name}`");
        };
        ensure!(
            caller.find_program(program.as_path().as_os_str()).is_some(),
            "the hooks in {file} run {program}, which is gone. Run `observer install {name}`"
        );
    }
    if let Some(cause) = adapter.hindrance(caller, &env::current_dir().unwrap_or_default(), &[]) {
        bail!("{cause} turns the hooks off");
    }
    ensure!(
        name != Codex.name() || Server::start(caller)?.skipped_hooks()?.is_empty(),
        "Codex does not trust the hooks in {file}, and skips them. Run `observer install codex --trust`"
    );
    Ok(Some(format!("the hooks are in {file}")))
}
