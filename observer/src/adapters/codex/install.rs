//! Codex runs a hook only once it has been told to trust it.

use std::io::Write;

use anyhow::{Result, anyhow};
use observer_core::hint::Hint;

use super::{hook::Codex, server::Server, settings::NAME};
use crate::{
    adapters::{
        hooks::{self, adapter::Adapter},
        installer::{Installation, Installer},
    },
    system::caller::Caller,
};

pub const INSTALLER: Installer = Installer {
    name: NAME,
    program: NAME,
    // Its shared server may have begun outside the tree, and would outlive it.
    command: "codex --no-daemon",
    install,
    uninstall: |out, caller| hooks::install::uninstall(out, &Codex, caller),
    check,
};

fn install(out: &mut dyn Write, asked: &Installation) -> Result<()> {
    hooks::install::install(out, &Codex, asked)?;
    if asked.trust {
        Server::start(asked.caller)?.trust_hooks()?;
        return Ok(writeln!(out, "Codex trusts them.")?);
    }
    Ok(writeln!(
        out,
        "Codex skips them in silence until they are trusted: type /hooks in Codex, or run \
         `observer install codex --trust`."
    )?)
}

fn check(caller: &Caller) -> Result<Option<String>> {
    let state = hooks::install::check(&Codex, caller)?;
    if state.is_some() && !Server::start(caller)?.skipped_hooks()?.is_empty() {
        let file = Codex.hooks_file(caller);
        let fault = anyhow!("Codex does not trust the hooks in {}, and skips them", file.display());
        return Err(fault.hint("Run `observer install codex --trust`."));
    }
    Ok(state)
}
