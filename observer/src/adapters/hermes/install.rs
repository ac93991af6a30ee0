//! Puts the plugin into Hermes, checks it there, and takes it out.

use std::io::Write;

use anyhow::{Result, anyhow};
use observer_core::hint::Hint;

use super::{
    check::understood_version,
    home::{Hermes, Plugin},
};
use crate::{
    adapters::installer::{Installation, Installer},
    system::caller::Caller,
};

pub const INSTALLER: Installer =
    Installer { name: "hermes", program: "hermes", command: "hermes", install, uninstall, check };

fn install(out: &mut dyn Write, asked: &Installation) -> Result<()> {
    let hermes = Hermes::of(asked.caller);
    hermes.install()?;
    Ok(writeln!(out, "The plugin is installed and enabled in {}.", hermes.home.display())?)
}

fn uninstall(out: &mut dyn Write, caller: &Caller) -> Result<()> {
    let hermes = Hermes::of(caller);
    if hermes.plugin() == Plugin::Missing {
        return Ok(writeln!(out, "The plugin is not installed in {}.", hermes.home.display())?);
    }
    hermes.uninstall()?;
    Ok(writeln!(out, "The plugin is removed from {}.", hermes.home.display())?)
}

fn check(caller: &Caller) -> Result<Option<String>> {
    let hermes = Hermes::of(caller);
    let (Ok(program), home) = (hermes.program(), hermes.home.display()) else { return Ok(None) };
    let state = match hermes.plugin() {
        Plugin::Ready if hermes.isolates_plugins() => {
            let fault = anyhow!(
                "unsupported-agent: `plugins.isolation: host` runs the plugin outside Hermes, \
                 where it cannot follow calls"
            );
            return Err(fault.hint("Take that out of config.yaml."));
        }
        Plugin::Ready => {
            let version = understood_version(caller, &program)?;
            return Ok(Some(format!(
                "the plugin is enabled in {home}, and understands Hermes {version}"
            )));
        }
        Plugin::Missing => "not installed",
        Plugin::Outdated => "not this observer's version",
        Plugin::Disabled => "not enabled",
    };
    Err(anyhow!("the plugin is {state} in {home}").hint("Run `observer install hermes`."))
}
