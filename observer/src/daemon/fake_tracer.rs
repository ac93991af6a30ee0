//! A kernel for tests and the fuzzer: its processes do what they are told to.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    os::fd::BorrowedFd,
    rc::Rc,
    sync::Arc,
};

use anyhow::{Context, Result};
use observer_core::{
    name::Name,
    policy::Landmark,
    record::{Action, Actor, Body, Effect, Exec, File, Mark, Record, Time},
};

use super::tracer::Tracer;
use crate::{
    sensor::{Container, Event, Kind, Losses, Member, Ticket, Tree, role},
    system::clock,
};

/// Its clones share one kernel, so a test keeps one and gives the daemon another.
#[derive(Clone, Default)]
pub struct FakeTracer(Rc<RefCell<Kernel>>);

#[derive(Default)]
struct Kernel {
    processes: BTreeMap<u32, Process>,
    events: VecDeque<(Tree, Record)>,
    tickets: Vec<Ticket>,
}

#[derive(Clone, Copy)]
struct Process {
    tree: Tree,
    actor: Actor,
    role: u16,
}

impl FakeTracer {
    /// Has `parent` fork `pid`, which runs `argv`. As in the kernel, nothing is seen of it unless
    /// the parent is followed.
    pub fn start(&self, parent: u32, pid: u32, argv: &[&str]) {
        let (mut kernel, now) = (self.0.borrow_mut(), clock::now());
        let Some(&Process { tree, actor: above, role }) = kernel.processes.get(&parent) else {
            return;
        };
        let mark = match role & role::MARKS {
            0 => above.mark,
            _ => Some(Mark { agent: parent, thread: 1, time: now }),
        };
        let child = Actor { pid, start: now, image: 0, thread: pid, mark };
        let actor = Actor { image: 1, ..child };
        let argv: Vec<Name> = argv.iter().copied().map(Name::from).collect();
        let path = argv.first().cloned().unwrap_or_default();
        let file = File { path: path.clone(), ..File::default() };
        let exec = Exec { file, invoked: path, cwd: "/".into(), argv, ..Exec::default() };
        let exec = Body::Effect(Effect::new(actor, Action::Exec(Box::new(exec))).into());
        kernel.processes.insert(pid, Process { tree, actor, role: 0 });
        let bodies = [Body::Fork { child, parent }, exec];
        kernel.events.extend(bodies.map(|body| (tree, Record(now, body))));
    }

    #[cfg(test)]
    pub fn act(&self, pid: u32, action: Action) {
        let Process { tree, actor, .. } = self.process(pid).expect("it is followed");
        let record = Record(clock::now(), Body::Effect(Effect::new(actor, action).into()));
        self.0.borrow_mut().events.push_back((tree, record));
    }

    #[cfg(test)]
    pub fn exit(&self, pid: u32) {
        let mut kernel = self.0.borrow_mut();
        let tree = kernel.processes.remove(&pid).expect("it is followed").tree;
        kernel.events.push_back((tree, Record(clock::now(), Body::Exit { pid })));
    }

    fn process(&self, pid: u32) -> Option<Process> {
        self.0.borrow().processes.get(&pid).copied()
    }
}

impl Tracer for FakeTracer {
    fn drain(&mut self, until: Time, most: usize, deliver: &mut dyn FnMut(Tree, Event)) -> usize {
        let events = &mut self.0.borrow_mut().events;
        let due = events.iter().take(most).take_while(|(_, record)| record.0 <= until).count();
        events.drain(..due).for_each(|(tree, record)| deliver(tree, record.into()));
        due
    }

    fn signals(&self) -> Option<[BorrowedFd<'_>; 2]> {
        None
    }

    fn kind(&self) -> Kind {
        Kind::Vfs
    }

    fn describe(&self) -> String {
        "fake".into()
    }

    fn open_tree(&mut self, _: Tree) -> Result<()> {
        Ok(())
    }

    fn close_tree(&mut self, _: Tree) {}

    fn rest(&mut self) {}

    fn refresh(&mut self, _: &dyn Fn(Tree) -> bool) {}

    fn losses(&self, _: Tree) -> Losses {
        Losses::default()
    }

    fn skips(&self, _: Tree) -> u64 {
        0
    }

    fn member(&self, pid: u32) -> Option<Member> {
        let Process { tree, actor, role } = self.process(pid)?;
        let mark = actor.mark.map(|Mark { agent, thread, time }| observer_common::Mark {
            time,
            agent,
            thread,
        });
        let (start, image) = (actor.start, actor.image);
        Some(Member { start, mark: mark.unwrap_or_default(), tree, image, role })
    }

    fn actor(&self, pid: u32) -> Option<(Tree, Actor)> {
        self.process(pid).map(|process| (process.tree, process.actor))
    }

    fn processes(&self, tree: Tree) -> Vec<u32> {
        let all = &self.0.borrow().processes;
        all.iter().filter(|(_, process)| process.tree == tree).map(|(pid, _)| *pid).collect()
    }

    fn adopt(&mut self, actor: &Actor, tree: Tree, role: u16) -> bool {
        let is_new = self.process(actor.pid).is_none();
        let process = Process { tree, actor: *actor, role };
        self.0.borrow_mut().processes.entry(actor.pid).or_insert(process);
        is_new
    }

    fn follow_children(&mut self, pid: u32, tree: Tree) -> Result<()> {
        self.adopt(&Actor { pid, ..Actor::default() }, tree, role::SILENT);
        Ok(())
    }

    fn untrack(&mut self, pid: u32) {
        self.0.borrow_mut().processes.remove(&pid);
    }

    fn mark(&mut self, pid: u32, mark: Option<Mark>) {
        self.0.borrow_mut().processes.entry(pid).and_modify(|process| process.actor.mark = mark);
    }

    fn mark_children(&mut self, pid: u32) -> Result<()> {
        self.0.borrow_mut().processes.get_mut(&pid).context("it is not followed")?.role |=
            role::MARKS;
        Ok(())
    }

    fn read_variable(&mut self, _: Tree, _: &str) -> Result<()> {
        Ok(())
    }

    fn watch_reads(&mut self, _: &Landmark, _: bool) -> Result<()> {
        Ok(())
    }

    fn invite(&mut self, _: Tree, mark: Mark, _: Name) -> Result<Ticket> {
        let ticket = format!("{:016x}", mark.time).as_bytes().try_into()?;
        self.0.borrow_mut().tickets.push(ticket);
        Ok(ticket)
    }

    fn withdraw(&mut self, ticket: &Ticket) -> bool {
        self.0.borrow_mut().tickets.extract_if(.., |own| own == ticket).count() > 0
    }

    fn container(&self, _: Tree) -> Option<Arc<Container>> {
        None
    }
}
