//! Puts the observer's hooks into an agent's settings, checks them, and takes them out.

use std::{env, io::Write};

use anyhow::{Result, anyhow, bail};
use observer_core::hint::Hint;

use super::{adapter::Adapter, settings::Settings};
use crate::{adapters::installer::Installation, system::caller::Caller};

pub fn install(out: &mut dyn Write, adapter: &dyn Adapter, asked: &Installation) -> Result<()> {
    let mut settings = Settings::read(adapter.hooks_file(asked.caller))?;
    settings.add_hooks(adapter, asked.observer)?;
    settings.save()?;
    Ok(writeln!(out, "The hooks are in {}.", settings.path.display())?)
}

pub fn uninstall(out: &mut dyn Write, adapter: &dyn Adapter, caller: &Caller) -> Result<()> {
    let mut settings = Settings::read(adapter.hooks_file(caller))?;
    if !settings.remove_hooks(adapter) {
        return Ok(writeln!(out, "The hooks are not in {}.", settings.path.display())?);
    }
    settings.save()?;
    Ok(writeln!(out, "The hooks are removed from {}.", settings.path.display())?)
}

/// Returns `None` if the hooks were never installed.
pub fn check(adapter: &dyn Adapter, caller: &Caller) -> Result<Option<String>> {
    let settings = Settings::read(adapter.hooks_file(caller))?;
    let (file, programs) = (settings.path.display(), settings.programs(adapter));
    if programs.iter().all(Option::is_none) {
        return Ok(None);
    }
    for program in programs {
        let fault = match program {
            None => anyhow!("some hooks are missing from {file}"),
            Some(program) if caller.find_program(program.as_path().as_os_str()).is_none() => {
                anyhow!("the hooks in {file} run {program}, which is gone")
            }
            Some(_) => continue,
        };
        return Err(fault.hint(format!("Run `observer install {}`.", adapter.name())));
    }
    if let Some(cause) =
        adapter.why_hooks_are_off(caller, &env::current_dir().unwrap_or_default(), &[])
    {
        bail!("{cause} turns the hooks off");
    }
    Ok(Some(format!("the hooks are in {file}")))
}
