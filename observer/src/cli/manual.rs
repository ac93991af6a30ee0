//! Completions and man pages, from the same definitions as `--help`.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use observer_core::name::Name;

pub fn completions(out: &mut impl Write, all: &Command, shell: Shell) -> Result<()> {
    // The generators would offer hidden subcommands too.
    let mut shown = Command::new("observer")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
    // Through a buffer, since they panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown, "observer", &mut script);
    Ok(out.write_all(&script)?)
}

pub fn pages(all: Command, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(all, folder))
        .with_context(|| format!("cannot write the man pages into {}", Name::of(folder)))
}
