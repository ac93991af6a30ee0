//! Whose process each one is, and how it stands to its call's text.

use std::{
    cell::{Cell, OnceCell},
    iter,
    rc::Rc,
};

use hashbrown::HashMap;

use super::{
    binding::Launchers,
    calls::{Call, Calls, Owner},
    ledger::Ledger,
    program::{Evidence, Identity},
    shown::Shown,
};
use crate::{
    name::Name,
    path,
    policy::{Helper, Policy, Role},
    record::{Action, Actor, Agent, CallNumber, Effect, Exec, Mark, Time},
};

const MAX_PROCESSES: usize = 128 * 1024;
const MAX_CHAIN: usize = 32;

/// One exec, linked to the one that led to it.
#[derive(Debug)]
pub struct Image {
    effect: Rc<Effect>,
    pub program: Identity,
    /// The call that wrote the script that it runs.
    pub script_writer: Option<CallNumber>,
    /// It passes the call's text on, or runs it.
    pub is_carrier: bool,
    parent: Option<Rc<Image>>,
    depth: usize,
}

impl Image {
    pub fn exec(&self) -> Option<&Exec> {
        match &self.effect.action {
            Action::Exec(exec) => Some(exec),
            _ => None,
        }
    }

    pub fn pid(&self) -> u32 {
        self.effect.actor.pid
    }

    /// This image, then those above it, up to the agent's child.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |image| image.parent.as_deref())
    }

    /// The same, up to the call's own shell: what launched that tells a reader nothing.
    pub fn chain_in_call(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |image| image.parent.as_deref().filter(|_| !image.is_carrier))
    }
}

/// What all the descendants of one child of an agent share.
#[derive(Default)]
pub struct Branch {
    /// The child's id, as the observer and as the child itself sees it.
    pub root: u32,
    pub root_own_id: Cell<u32>,
    pub helper: OnceCell<Rc<Helper>>,
    /// The call's command has begun to run here.
    pub runs_command: Cell<bool>,
    /// The child's next program is the first that tells what it is for.
    is_setting_up: Cell<bool>,
    /// The child gave its call's id, so it leads to that call's shell whatever its words.
    has_call_id: Cell<bool>,
    /// The agent itself is installing this.
    pub package: OnceCell<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Standing {
    /// The agent's child, on its way to the call's shell.
    Fresh,
    /// The call's own shell, or a subshell of it.
    Shell,
    /// Started by that shell, but not one of the text's commands.
    Step,
    Shown,
    #[default]
    Descendant,
}

/// A program whose work a process is doing.
#[derive(Clone)]
pub struct Tool {
    pub image: Rc<Image>,
    pub shown: bool,
}

#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Process {
    start: Time,
    execs: u16,
    pub owner: Owner,
    pub branch: Rc<Branch>,
    pub standing: Standing,
    pub image: Option<Rc<Image>>,
    /// Itself, or the nearest shown process above it.
    pub shown: Option<Rc<Shown>>,
    pub workspace: Option<Name>,
    /// The tool that started it as one of its own helpers.
    lead: Option<Tool>,
    /// It is only the `sh -c` between a tool and a helper.
    is_between: bool,
    pub is_install_script: bool,
    /// It is a service, and its call is the one that is open on it.
    pub is_serving: bool,
    /// A fork or an exec that led to it was lost.
    pub is_uncertain: bool,
}

impl Process {
    /// Its own program, and the one that it helps.
    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        let own =
            self.image.clone().map(|image| Tool { image, shown: self.standing == Standing::Shown });
        own.into_iter().chain(self.lead.clone().filter(|_| !self.is_between))
    }

    pub fn is_installer(&self) -> bool {
        self.tools().any(|tool| tool.image.program.is(Role::PackageManager))
    }

    /// It only prepares for calls.
    pub fn is_preparing(&self) -> bool {
        self.branch.helper.get().is_some_and(|helper| helper.serves.is_empty())
    }

    pub fn is_front_end(&self) -> bool {
        self.branch.helper.get().is_some_and(|helper| helper.front_end)
            && matches!(self.owner, Owner::Nobody)
    }

    pub fn take_owner(&mut self, owner: Owner) {
        self.workspace = owner.call().and_then(|call| call.text.ground.own_workspace().cloned());
        self.owner = owner;
    }

    pub fn beginning(actor: &Actor, mark: Option<Mark>, calls: &Calls, standing: Standing) -> Self {
        let branch = Rc::new(Branch { root: actor.pid, ..Branch::default() });
        let mut process =
            Self { start: actor.start, execs: actor.image, branch, standing, ..Self::default() };
        process.take_owner(mark.map(|mark| calls.owner_at(mark)).unwrap_or_default());
        process
    }

    /// Of an agent's child: a helper, or a call's command.
    fn find_purpose(&mut self, actor: &Actor, exec: &Exec, launchers: Launchers, calls: &Calls) {
        self.branch.root_own_id.set(actor.thread);
        let helper = launchers.policy.helper_for(&launchers.agent.name, &exec.command_line());
        let mark = actor.mark.filter(|_| matches!(self.owner, Owner::Nobody | Owner::Unreported));
        let owner = mark.and_then(|mark| launchers.owner(calls, mark, exec, helper.is_some()));
        if let Some(helper) = helper.filter(|_| owner.is_none()) {
            if !helper.serves.is_empty() || launchers.agent.by_hooks {
                self.take_owner(Owner::Nobody);
            }
            self.branch.helper.get_or_init(|| helper.clone());
            self.standing = Standing::Descendant;
        } else if let Some(owner) = owner {
            if let Some(call) = owner.call() {
                call.is_launched.set(true);
                call.begins_to_run();
            }
            self.branch.has_call_id.set(exec.call_id.is_some());
            self.take_owner(owner);
        }
    }

    /// A shell that no thread ties to a call begins that call's branch, if it has the call's text.
    fn bind_by_text(&mut self, actor: &Actor, exec: &Exec, launchers: Launchers, calls: &Calls) {
        let is_shell = || {
            let program = launchers.policy.program_named(path::file_name(&exec.file.path));
            program.is_some_and(|program| program.is(Role::Shell))
        };
        let is_free = matches!(self.owner, Owner::Nobody) && self.branch.helper.get().is_none();
        if let Some(mark) = actor.mark.filter(|_| is_free && is_shell())
            && let Some(owner) = launchers.owner_by_text(calls, mark.agent, exec)
        {
            *self = Self::beginning(actor, None, calls, Standing::Fresh);
            self.branch.root_own_id.set(actor.thread);
            self.take_owner(owner);
        }
    }

    /// An interpreter that stays alive works for the latest call that it was given.
    fn pass_to_heir(&mut self, pid: u32, calls: &Calls) {
        let call = self.owner.call().filter(|_| pid == self.branch.root);
        if let Some(heir) = call.and_then(|call| calls.heir_of(call)) {
            self.take_owner(Owner::Call(heir.clone()));
        }
    }

    fn follow_tool(&mut self, program: &Identity) {
        let own =
            self.image.clone().map(|image| Tool { image, shown: self.standing == Standing::Shown });
        let helps = |name: &[u8]| {
            program.trusted
                && self.lead.iter().chain(&own).any(|tool| tool.image.program.is_helped_by(name))
        };
        let is_between = program.is_shell && program.code.is_some() && helps(b"sh");
        let is_helper = is_between || (!program.is(Role::Shell) && helps(&program.name));
        let lead = self.lead.take().or(own);
        self.is_install_script |=
            !is_helper && lead.as_ref().is_some_and(|tool| tool.image.program.installs());
        (self.lead, self.is_between) = (lead.filter(|_| is_helper), is_between);
    }

    /// True if the exec carries the text, or the id of its call.
    fn place_in_text(
        &mut self,
        call: &Call,
        exec: &Exec,
        program: &Identity,
        launchers: Launchers,
    ) -> bool {
        let text = &call.text;
        // A job's text may be passed on to a second shell, as in `nohup bash -c TEXT &`.
        let may_carry = self.standing == Standing::Fresh
            || (self.standing == Standing::Shell
                && (program.is_shell
                    || program.is(Role::Wrapper)
                    || !launchers.commands_in(exec).is_empty()));
        let is_bound_by_id = self.standing == Standing::Fresh && self.branch.has_call_id.get();
        let is_carrier = may_carry && text.is_carried_by(exec);
        if is_carrier {
            call.is_launched.set(true);
            self.standing = Standing::Fresh;
        }
        let is_wrapped = self.image.as_ref().is_some_and(|image| image.program.is(Role::Wrapper));
        let shown = match (self.standing, &self.shown) {
            _ if is_carrier && program.is_shell => None,
            (Standing::Fresh | Standing::Shell, _) => {
                text.find(exec, program, call.is_approved_by_person())
            }
            (Standing::Shown, Some(wrapper)) if is_wrapped => {
                text.find_wrapped(wrapper, exec, program)
            }
            (_, Some(shim)) => text.find_behind(shim, self.image.as_deref(), exec, program),
            _ => None,
        };
        if is_carrier || shown.is_some() {
            self.branch.runs_command.set(true);
        }
        let runs_approved_code =
            program.is(Role::Shell) && program.code.is_some() && call.is_approved_by_person();
        if matches!(self.standing, Standing::Fresh | Standing::Shell) {
            self.workspace = text.ground.workspace_at(&exec.cwd).cloned();
        }
        self.standing = match (&shown, self.standing) {
            (Some(_), _) if runs_approved_code => Standing::Shell,
            (Some(_), _) => Standing::Shown,
            (None, Standing::Fresh) if program.is_shell => Standing::Shell,
            // A sandbox or `env` may stand between the agent and its shell.
            (None, Standing::Fresh) if is_carrier || program.is(Role::Wrapper) => Standing::Fresh,
            (None, Standing::Fresh) if self.branch.has_call_id.get() && program.trusted => {
                Standing::Fresh
            }
            (None, Standing::Shell) => Standing::Step,
            (None, _) => Standing::Descendant,
        };
        if let Some(shown) = shown {
            if self.shown.is_none() || shown.workspace.is_some() {
                self.workspace.clone_from(&shown.workspace);
            }
            self.shown = (self.standing == Standing::Shown).then(|| Rc::new(shown));
        }
        (is_carrier || is_bound_by_id) && matches!(self.standing, Standing::Fresh | Standing::Shell)
    }
}

#[derive(Default)]
pub struct Lineage {
    processes: HashMap<u32, Process>,
}

pub struct Surroundings<'a> {
    pub policy: &'a Policy,
    pub calls: &'a Calls,
    pub ledger: &'a Ledger,
    pub agent: &'a Agent,
}

impl Lineage {
    pub fn fork(&mut self, child: &Actor, parent: u32, calls: &Calls) {
        self.catch_up(parent, calls);
        let process = match self.processes.get(&parent) {
            _ if child.mark.is_some_and(|mark| mark.agent == parent) => {
                Process::beginning(child, child.mark, calls, Standing::Fresh)
            }
            Some(parent) => Process { start: child.start, execs: 0, ..parent.clone() },
            // The command of a `run` has a silent parent, and nothing before it to lose.
            None if child.mark.is_none() && child.image == 0 => {
                Process::beginning(child, None, calls, Standing::Descendant)
            }
            None => Self::orphan(child, calls),
        };
        self.keep(child.pid, process);
    }

    fn catch_up(&mut self, pid: u32, calls: &Calls) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.pass_to_heir(pid, calls);
        }
    }

    fn orphan(actor: &Actor, calls: &Calls) -> Process {
        Process {
            is_uncertain: true,
            ..Process::beginning(actor, actor.mark, calls, Standing::Descendant)
        }
    }

    fn keep(&mut self, pid: u32, process: Process) {
        // Only lost exits can fill it. The mark on each event still gives the owner.
        if self.processes.len() >= MAX_PROCESSES {
            self.processes.clear();
        }
        self.processes.insert(pid, process);
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    pub fn exit(&mut self, pid: u32) -> Option<Process> {
        self.processes.remove(&pid)
    }

    /// The process as it stands after `effect`.
    pub fn after(&mut self, effect: &Rc<Effect>, around: &Surroundings) -> Process {
        let actor = &effect.actor;
        self.catch_up(actor.pid, around.calls);
        let exec = match &effect.action {
            Action::Exec(exec) if effect.errno == 0 => Some(&**exec),
            _ => None,
        };
        let known = self.processes.get(&actor.pid).filter(|process| process.start == actor.start);
        let is_current =
            |process: &&Process| process.execs.wrapping_add(exec.is_some().into()) == actor.image;
        if let (Some(process), None) = (known.filter(is_current), exec) {
            return process.clone();
        }
        let mut process = match known {
            Some(process) if is_current(&process) => process.clone(),
            Some(process) => Process {
                standing: Standing::Descendant,
                image: None,
                lead: None,
                is_uncertain: true,
                ..process.clone()
            },
            None => Self::orphan(actor, around.calls),
        };
        process.execs = actor.image;
        if let Some(exec) = exec {
            Self::exec(&mut process, effect, exec, around);
        }
        self.keep(actor.pid, process.clone());
        process
    }

    fn exec(process: &mut Process, effect: &Rc<Effect>, exec: &Exec, around: &Surroundings) {
        let launchers = Launchers { policy: around.policy, agent: around.agent };
        let is_newborn = process.standing == Standing::Fresh && process.image.is_none();
        let is_first = is_newborn
            || (effect.actor.pid == process.branch.root && process.branch.is_setting_up.take());
        let is_setup = is_newborn && exec.call_id.is_none() && launchers.is_setup(exec);
        if is_setup {
            process.branch.is_setting_up.set(true);
        } else if is_first {
            process.find_purpose(&effect.actor, exec, launchers, around.calls);
        }
        process.bind_by_text(&effect.actor, exec, launchers, around.calls);
        let call = process.owner.call().cloned();
        let ground = call.as_ref().map(|call| &call.text.ground);
        let evidence = Evidence { policy: around.policy, ledger: around.ledger, ground };
        if let Some(image) = &process.image
            && image
                .exec()
                .is_some_and(|previous| image.program.continued_by(exec, previous, &evidence))
        {
            return;
        }
        let program = match launchers.alias(exec) {
            Some((word, first)) => Identity::standing_for(word, first, exec, around.policy),
            None => Identity::of(exec, &evidence),
        };
        // No shell stands between, so no call's text asked for it.
        let is_own_install = is_first
            && program.installs()
            && call.as_ref().is_none_or(|call| call.text.find(exec, &program, false).is_none());
        if is_own_install {
            process.branch.package.get_or_init(|| program.packages(exec));
            process.take_owner(Owner::Nobody);
        }
        process.follow_tool(&program);
        let call = call.filter(|_| !is_own_install);
        if call.is_none() && !is_setup {
            process.standing = Standing::Descendant;
        }
        let is_carrier =
            call.is_some_and(|call| process.place_in_text(&call, exec, &program, launchers));
        let implied = program.known.iter().flat_map(|known| &known.scripts);
        let mut scripts = iter::once(program.path.clone())
            .chain(implied.map(|name| path::join(&exec.cwd, name.as_bytes())));
        let script_writer = scripts.find_map(|script| {
            around.ledger.writer(&script).filter(|writer| !writer.is_installer)?.call
        });
        // A longer chain loses links from its middle.
        let parent = process.image.take().and_then(|image| {
            if image.depth < MAX_CHAIN { Some(image) } else { image.parent.clone() }
        });
        let depth = parent.as_ref().map_or(0, |parent| parent.depth + 1);
        process.image = Some(Rc::new(Image {
            effect: effect.clone(),
            program,
            script_writer,
            is_carrier,
            parent,
            depth,
        }));
    }
}
