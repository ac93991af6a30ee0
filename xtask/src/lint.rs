//! Formatting, lints and types.

use anyhow::Result;

use crate::process::{Run, cargo, command};
use crate::python;
use crate::toolchain::Toolchain;

pub fn run() -> Result<()> {
    cargo().args(["fmt", "--all", "--check"]).run()?;
    cargo().args(["clippy", "--all-targets", "--", "-Dwarnings"]).run()?;
    // Not `--all-targets`: there is no test harness for eBPF.
    Toolchain::find()?.cargo("clippy", &[])?.args(["--", "-Dwarnings"]).run()?;

    let tools = python::tools()?;
    command(tools.join("ruff")).arg("check").run()?;
    command(tools.join("ruff")).args(["format", "--check"]).run()?;
    command(tools.join("mypy")).run()
}
