//! One process: whose it is, and how it stands to its call's text.

use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
    sync::Arc,
};

use super::{image::ProcessImage, program::Identity, shown::ShownCommand};
use crate::{
    judge::memory::{Calls, Owner},
    name::Name,
    policy::{Helper, Role},
    record::{Actor, Mark, Time},
};

/// What all the descendants of one child of an agent share.
#[derive(Clone, Default)]
pub struct Branch {
    /// The child's id, as the observer and as the child itself sees it.
    pub root: u32,
    pub root_own_id: Cell<u32>,
    pub helper: OnceCell<Arc<Helper>>,
    /// The call's command has begun to run here.
    pub runs_command: Cell<bool>,
    /// The child's next program is the first that tells what it is for.
    pub(super) is_setting_up: Cell<bool>,
    /// The child gave its call's id, so it leads to that call's shell whatever its words.
    pub(super) has_call_id: Cell<bool>,
    /// The package that the agent itself is installing.
    pub package: OnceCell<Name>,
}

/// Where a process stands relative to its call's shell.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ShellRole {
    /// The agent's child, on its way to the call's shell.
    Fresh,
    /// The call's own shell, or a subshell of it.
    Shell,
    /// Started by that shell, but not one of the text's commands.
    Step,
    /// One of the text's commands.
    Shown,
    #[default]
    Descendant,
}

/// A program whose work a process is doing.
#[derive(Clone)]
pub struct Tool {
    pub image: Rc<ProcessImage>,
    pub shown: bool,
}

#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Process {
    pub(super) start: Time,
    pub(super) execs: u16,
    pub owner: Owner,
    pub branch: Rc<Branch>,
    pub role: ShellRole,
    pub image: Option<Rc<ProcessImage>>,
    /// The command of this process, or of the nearest shown process above it.
    pub shown: Option<Rc<ShownCommand>>,
    pub workspace: Option<Name>,
    /// The tool that started it as one of its own helpers.
    pub(super) helped_tool: Option<Tool>,
    /// The process is only the `sh -c` between a tool and a helper.
    pub(super) is_between: bool,
    pub is_install_script: bool,
    /// The process is a service, and its call is the one that is open on it.
    pub is_serving: bool,
    /// A fork or an exec that led to it was lost.
    pub is_uncertain: bool,
}

impl Process {
    /// The process's own program, and the one that it helps.
    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        let own =
            self.image.clone().map(|image| Tool { image, shown: self.role == ShellRole::Shown });
        own.into_iter().chain(self.helped_tool.clone().filter(|_| !self.is_between))
    }

    /// The installed programs that the process works for, nearest first. They end at the first code
    /// that is not installed, or that a program takes from its arguments or from the workspace.
    pub fn installed_programs(&self) -> impl Iterator<Item = &Identity> {
        let chain = self.image.iter().flat_map(|image| image.chain()).map(|image| &image.program);
        let is_installed = |&(height, program): &(usize, &Identity)| {
            let runs_scripts =
                program.known.as_ref().is_some_and(|known| !known.scripts.is_empty());
            program.trusted && program.code.is_none() && (height == 0 || !runs_scripts)
        };
        let helped = self.helped_tool.iter().filter(|_| !self.is_between);
        let above = chain.enumerate().take_while(is_installed).map(|(_, program)| program);
        above.chain(helped.map(|tool| &tool.image.program))
    }

    pub fn is_installer(&self) -> bool {
        self.tools().any(|tool| tool.image.program.is(Role::PackageManager))
    }

    /// Whether the process only prepares for calls.
    pub fn is_preparing(&self) -> bool {
        self.branch.helper.get().is_some_and(|helper| helper.serves.is_empty())
    }

    pub fn is_front_end(&self) -> bool {
        self.branch.helper.get().is_some_and(|helper| helper.front_end)
            && matches!(self.owner, Owner::Nobody)
    }

    pub fn take_owner(&mut self, owner: Owner) {
        self.workspace = owner.call().and_then(|call| call.text.paths.own_workspace().cloned());
        self.owner = owner;
    }

    pub fn beginning(actor: &Actor, mark: Option<Mark>, calls: &Calls, role: ShellRole) -> Self {
        let branch = Rc::new(Branch { root: actor.pid, ..Branch::default() });
        let mut process =
            Self { start: actor.start, execs: actor.image, branch, role, ..Self::default() };
        process.take_owner(mark.map(|mark| calls.owner_at(mark)).unwrap_or_default());
        process
    }

    /// An interpreter that stays alive works for the latest call that it was given.
    pub fn pass_to_successor(&mut self, pid: u32, calls: &Calls) {
        let call = self.owner.call().filter(|_| pid == self.branch.root);
        if let Some(successor) = call.and_then(|call| calls.successor_of(call)) {
            self.take_owner(Owner::Call(successor.clone()));
        }
    }
}
