//! The live processes, as forks, execs and exits change them.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{
    exec::{self, Surroundings},
    state::{Process, ShellRole},
};
use crate::{
    judge::memory::{Calls, Owner},
    record::{Action, Actor, Effect, Mark},
};

const MAX_PROCESSES: usize = 128 * 1024;

#[derive(Default)]
pub struct Lineage {
    processes: HashMap<u32, Process>,
    /// The agents' children from an earlier session. Their descendants have only the mark to show.
    carried: HashMap<Mark, Process>,
    image_count: u64,
}

impl Lineage {
    pub fn fork(&mut self, child: &Actor, parent: u32, calls: &Calls) {
        self.catch_up(parent, calls);
        let process = match self.processes.get(&parent) {
            _ if child.mark.is_some_and(|mark| mark.agent == parent) => {
                Process::beginning(child, child.mark, calls, ShellRole::Fresh)
            }
            Some(parent) => Process { start: child.start, execs: 0, ..parent.clone() },
            // The command of a `run` has a silent parent, and nothing before it to lose.
            None if child.mark.is_none() && child.image == 0 => {
                Process::beginning(child, None, calls, ShellRole::Descendant)
            }
            None => self.orphan(child, calls),
        };
        self.keep(child.pid, process);
    }

    fn catch_up(&mut self, pid: u32, calls: &Calls) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.pass_to_successor(pid, calls);
        }
    }

    /// A process whose fork was not seen is known by its mark alone.
    fn orphan(&self, actor: &Actor, calls: &Calls) -> Process {
        let mut process = Process::beginning(actor, actor.mark, calls, ShellRole::Descendant);
        if let Some(root) = actor.mark.and_then(|mark| self.carried.get(&mark)) {
            process.take_owner(root.owner.clone());
            process.branch = root.branch.clone();
            process.image.clone_from(&root.image);
        }
        Process { is_uncertain: true, ..process }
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
    pub fn after(&mut self, effect: &Arc<Effect>, around: &Surroundings) -> Process {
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
                role: ShellRole::Descendant,
                image: None,
                helped_tool: None,
                is_uncertain: true,
                ..process.clone()
            },
            None => self.orphan(actor, around.calls),
        };
        process.execs = actor.image;
        if let Some(exec) = exec {
            self.image_count += 1;
            exec::apply(&mut process, self.image_count, effect, exec, around);
        }
        self.keep(actor.pid, process.clone());
        process
    }

    pub fn live(&self) -> impl Iterator<Item = (u32, &Process)> {
        self.processes.iter().map(|(pid, process)| (*pid, process))
    }

    /// Takes in one exec that an agent's child made in an earlier session.
    pub fn take_carried(&mut self, effect: &Arc<Effect>, owner: Owner, around: &Surroundings) {
        let actor = &effect.actor;
        let (Action::Exec(exec), Some(mark)) = (&effect.action, actor.mark) else { return };
        let known = self.processes.get(&actor.pid).filter(|process| process.start == actor.start);
        let mut process = match known {
            Some(process) if process.execs >= actor.image => return,
            Some(process) => process.clone(),
            None => Process::beginning(actor, None, around.calls, ShellRole::Fresh),
        };
        process.take_owner(owner);
        process.execs = actor.image;
        self.image_count += 1;
        exec::apply(&mut process, self.image_count, effect, exec, around);
        if self.carried.len() < MAX_PROCESSES {
            let root = self.carried.entry(mark).or_insert_with(|| process.clone());
            // A shell that was bound by its text shares its mark with the branch that started it.
            if root.branch.root != actor.pid {
                root.owner = Owner::Unknown;
            }
        }
        self.keep(actor.pid, process);
    }
}
