//! Claude Code runs the hooks in its settings with no further step.

use super::{
    hook::ClaudeCode,
    settings::{NAME, PROGRAM},
};
use crate::adapters::{hooks::install, installer::Installer};

pub const INSTALLER: Installer = Installer {
    name: NAME,
    program: PROGRAM,
    command: PROGRAM,
    install: |out, asked| install::install(out, &ClaudeCode, asked),
    uninstall: |out, caller| install::uninstall(out, &ClaudeCode, caller),
    check: |caller| install::check(&ClaudeCode, caller),
};
