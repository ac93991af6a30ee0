//! `doctor`: each thing that the observer needs, and what to do if it is missing.

use std::{io::Write, path::PathBuf};

use anyhow::{Result, bail};

use crate::{
    caller::Caller,
    hermes::{Hermes, Plugin},
    policy::{self, Policy},
    sensor::{self, Sensor, preflight},
    store::{self, Store},
};

#[derive(clap::Args)]
pub struct Options {
    /// The store to check
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

struct Checklist<W> {
    out: W,
    has_failure: bool,
}

impl<W: Write> Checklist<W> {
    fn check(&mut self, what: &str, result: Result<String>) -> Result<bool> {
        self.has_failure |= result.is_err();
        let is_ok = result.is_ok();
        match result {
            Ok(detail) => writeln!(self.out, "ok    {what:<10} {detail}")?,
            Err(error) => writeln!(self.out, "FAIL  {what:<10} {error:#}")?,
        }
        Ok(is_ok)
    }

    fn note(&mut self, what: &str, detail: impl std::fmt::Display) -> Result<()> {
        Ok(writeln!(self.out, "note  {what:<10} {detail}")?)
    }
}

pub fn run(out: &mut impl Write, options: &Options) -> Result<u8> {
    let caller = Caller::find()?;
    let mut list = Checklist { out, has_failure: false };
    let can_trace = list.check(
        "kernel",
        preflight::kernel().map(|()| format!("Linux {}", preflight::kernel_release())),
    )? & list.check("BTF", preflight::btf().map(|()| preflight::BTF.into()))?
        & list.check("privilege", preflight::privilege().map(|()| "may trace".into()))?;
    if can_trace {
        let sight = format!("{}; it saw its own test event", sensor::NAME);
        list.check("sensor", Sensor::start(sensor::SMALLEST_RING_KIB).map(|_| sight))?;
    }

    let folder = options.store.clone().unwrap_or_else(store::default_folder);
    if Store::exists(&folder) {
        let sessions = Store::open(&folder).and_then(|store| store.sessions());
        list.check(
            "store",
            sessions.map(|sessions| {
                format!(
                    "{}: {}",
                    folder.display(),
                    crate::report::count(sessions.len() as u64, "session")
                )
            }),
        )?;
    } else {
        list.note("store", format_args!("none yet; the first run makes {}", folder.display()))?;
    }
    let file = policy::default_file(&caller.home());
    let source =
        file.as_ref().map_or("built in".into(), |file| format!("built in, and {}", file.display()));
    list.check("policy", Policy::load(file.as_deref()).map(|_| source))?;

    let hermes = Hermes::of(&caller);
    match hermes.program() {
        Ok(_) => drop(list.check("hermes", plugin(&hermes))?),
        Err(_) => list.note("hermes", "not found on the PATH")?,
    }
    Ok(list.has_failure.into())
}

fn plugin(hermes: &Hermes) -> Result<String> {
    let state = match hermes.plugin() {
        Plugin::Ready => return Ok(format!("the plugin is enabled in {}", hermes.home.display())),
        Plugin::Missing => "not installed",
        Plugin::Outdated => "not this observer's version",
        Plugin::Disabled => "not enabled",
    };
    bail!("the plugin is {state} in {}. Run `observer install hermes`", hermes.home.display())
}
