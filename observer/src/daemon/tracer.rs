//! All that the daemon asks of the kernel. A test can stand in for it.

use std::{os::fd::BorrowedFd, sync::Arc};

use anyhow::Result;
use observer_core::{
    name::Name,
    policy::Landmark,
    record::{Actor, Mark, Time},
};

use crate::sensor::{Container, Event, Kind, Losses, Member, Sensor, Ticket, Tree, role};

pub trait Tracer {
    /// Hands over at `most` so many events, in order, up to the moment `until`. Returns how many.
    fn drain(&mut self, until: Time, most: usize, deliver: &mut dyn FnMut(Tree, Event)) -> usize;
    /// The first is readable while events wait, and the second once many do.
    fn signals(&self) -> Option<[BorrowedFd<'_>; 2]>;
    /// Its name, and what it cannot see.
    fn kind(&self) -> Kind;
    fn describe(&self) -> String;
    fn open_tree(&mut self, tree: Tree) -> Result<()>;
    fn close_tree(&mut self, tree: Tree);
    /// No tree is open.
    fn rest(&mut self);
    /// Brings its counts and its containers up to date.
    fn refresh(&mut self, is_open: &dyn Fn(Tree) -> bool);
    fn losses(&self, tree: Tree) -> Losses;
    fn skips(&self, tree: Tree) -> u64;
    fn member(&self, pid: u32) -> Option<Member>;
    fn actor(&self, pid: u32) -> Option<(Tree, Actor)>;
    fn processes(&self, tree: Tree) -> Vec<u32>;
    /// Follows a running process. False if it is followed already, or there is no room.
    fn adopt(&mut self, actor: &Actor, tree: Tree, role: u16) -> bool;
    /// Follows what `pid` forks, and says nothing of `pid` itself.
    fn follow_children(&mut self, pid: u32, tree: Tree) -> Result<()>;
    fn untrack(&mut self, pid: u32);
    fn mark(&mut self, pid: u32, mark: Option<Mark>);
    fn mark_children(&mut self, pid: u32) -> Result<()>;
    fn read_variable(&mut self, tree: Tree, name: &str) -> Result<()>;
    /// Reads of the files that have this landmark are reported until no tree is open.
    fn watch_reads(&mut self, landmark: &Landmark, at_any_depth: bool) -> Result<()>;
    fn invite(&mut self, tree: Tree, mark: Mark, program: Name) -> Result<Ticket>;
    /// True if the ticket's command never came.
    fn withdraw(&mut self, ticket: &Ticket) -> bool;
    /// One of the tree's containers.
    fn container(&self, tree: Tree) -> Option<Arc<Container>>;
}

impl Tracer for Sensor {
    fn drain(&mut self, until: Time, most: usize, deliver: &mut dyn FnMut(Tree, Event)) -> usize {
        Sensor::drain(self, until, most, deliver)
    }

    fn signals(&self) -> Option<[BorrowedFd<'_>; 2]> {
        Some(Self::signals(self))
    }

    fn kind(&self) -> Kind {
        self.kind
    }

    fn describe(&self) -> String {
        Sensor::describe(self)
    }

    fn open_tree(&mut self, tree: Tree) -> Result<()> {
        Sensor::open_tree(self, tree)
    }

    fn close_tree(&mut self, tree: Tree) {
        Sensor::close_tree(self, tree);
    }

    fn rest(&mut self) {
        self.detach();
        self.clues.clear();
    }

    fn refresh(&mut self, is_open: &dyn Fn(Tree) -> bool) {
        self.count_skips();
        self.containers.forget_ended(is_open);
    }

    fn losses(&self, tree: Tree) -> Losses {
        Sensor::losses(self, tree)
    }

    fn skips(&self, tree: Tree) -> u64 {
        self.skips_since_opening(tree)
    }

    fn member(&self, pid: u32) -> Option<Member> {
        Sensor::member(self, pid)
    }

    fn actor(&self, pid: u32) -> Option<(Tree, Actor)> {
        Sensor::actor(self, pid)
    }

    fn processes(&self, tree: Tree) -> Vec<u32> {
        Sensor::processes(self, tree)
    }

    fn adopt(&mut self, actor: &Actor, tree: Tree, role: u16) -> bool {
        Sensor::adopt(self, actor, tree, role)
    }

    fn follow_children(&mut self, pid: u32, tree: Tree) -> Result<()> {
        self.track(pid, 0, tree, role::SILENT)
    }

    fn untrack(&mut self, pid: u32) {
        Sensor::untrack(self, pid);
    }

    fn mark(&mut self, pid: u32, mark: Option<Mark>) {
        Sensor::mark(self, pid, mark);
    }

    fn mark_children(&mut self, pid: u32) -> Result<()> {
        Sensor::mark_children(self, pid)
    }

    fn read_variable(&mut self, tree: Tree, name: &str) -> Result<()> {
        Sensor::read_variable(self, tree, name)
    }

    fn watch_reads(&mut self, landmark: &Landmark, at_any_depth: bool) -> Result<()> {
        self.clues.add(landmark, at_any_depth)
    }

    fn invite(&mut self, tree: Tree, mark: Mark, program: Name) -> Result<Ticket> {
        self.containers.invite(tree, mark, program)
    }

    fn withdraw(&mut self, ticket: &Ticket) -> bool {
        self.containers.withdraw(ticket)
    }

    fn container(&self, tree: Tree) -> Option<Arc<Container>> {
        self.containers.any(tree)
    }
}
