//! Formatting, lints and types.

use anyhow::Result;

use crate::process::{Run, cargo, command};
use crate::python;
use crate::toolchain::Toolchain;

pub fn run() -> Result<()> {
    cargo().args(["fmt", "--all", "--check"]).run()?;
    // The default members, `observer-core` among them, each by its own `clippy.toml`.
    // In the profile of the tests, with which it then shares the C libraries and the macros.
    cargo().args(["clippy", "--release", "--all-targets", "--", "-Dwarnings"]).run()?;
    // Not `--all-targets`: there is no test harness for eBPF.
    Toolchain::find()?.cargo("clippy", &[])?.args(["--", "-Dwarnings"]).run()?;

    let tools = python::tools()?;
    command(tools.join("ruff")).arg("check").run()?;
    command(tools.join("ruff")).args(["format", "--check"]).run()?;
    command(tools.join("mypy")).run()
}
