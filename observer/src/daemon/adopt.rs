//! Takes up processes that are already running: an agent that reports in, or a tree that a user attaches.

use anyhow::{Context, Result, ensure};
use hashbrown::HashSet;
use observer_core::{
    record::{Actor, Body, Cause, Mark},
    words::count,
};

use super::{peer::Peer, policies::ChosenPolicy, sessions::Sessions};
use crate::{
    sensor::{Tree, role},
    system::{
        clock,
        process::{self, Entry},
    },
};

/// Processes may fork while their parents are being adopted.
const MAX_ROUNDS: usize = 8;

impl Sessions {
    /// True if the process is now in the tree, and was not before.
    pub fn adopt(&mut self, tree: Tree, actor: Actor, role: u16) -> bool {
        if !self.tracer.adopt(&actor, tree, role) {
            return false;
        }
        // It may have exited before it was in the map, which would then keep it for ever.
        let is_alive = Entry::of(actor.pid).is_some_and(|entry| entry.started_at(actor.start));
        if !is_alive {
            self.tracer.untrack(actor.pid);
        }
        is_alive
    }

    pub fn adopt_stranger(&mut self, tree: Tree, entry: Entry, mark: Option<Mark>) -> bool {
        // An image that no exec record accounts for tells the judge that it knows nothing of it.
        let actor = Actor { pid: entry.pid, start: entry.start, image: 1, thread: 0, mark };
        let is_adopted = self.adopt(tree, actor, 0);
        if let Some(session) = self.open.get_mut(&tree).filter(|_| is_adopted) {
            session.add_now(Body::Fork { child: actor, parent: entry.parent });
        }
        is_adopted
    }

    /// Returns them, each after its parent.
    pub fn adopt_descendants(&mut self, tree: Tree, roots: &[u32], user: u32) -> Vec<Entry> {
        let mut adopted = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let before = adopted.len();
            for entry in process::descendants(roots) {
                let Some((_, parent)) =
                    self.tracer.actor(entry.parent).filter(|(own, _)| *own == tree)
                else {
                    continue;
                };
                let is_agent = self
                    .tracer
                    .member(entry.parent)
                    .is_some_and(|member| member.role & role::MARKS != 0);
                let mark = if is_agent {
                    Some(Mark { agent: entry.parent, thread: 0, time: entry.start })
                } else {
                    parent.mark
                };
                let is_theirs = entry.pid != std::process::id()
                    && (user == 0 || process::owner(entry.pid) == Some(user));
                match self.tracer.actor(entry.pid) {
                    None if is_theirs && self.adopt_stranger(tree, entry, mark) => {
                        adopted.push(entry)
                    }
                    // Forked before its parent reported in. Unmarked, it could pass for an agent too.
                    Some((own, actor)) if own == tree && actor.mark.is_none() => {
                        self.tracer.mark(entry.pid, mark)
                    }
                    _ => {}
                }
            }
            if adopted.len() == before {
                break;
            }
        }
        adopted
    }

    pub fn adopt_agent(
        &mut self,
        peer: &Peer,
        name: &str,
        by_hook: bool,
        policy: ChosenPolicy,
    ) -> Result<Tree> {
        let tree = match self.tracer.member(peer.pid) {
            Some(member) if member.role & role::MARKS != 0 => return Ok(member.tree),
            Some(member) => member.tree,
            None => self.open_for_agent(peer, policy)?,
        };
        self.tracer.mark_children(peer.pid)?;
        // A `run` is no agent's process: it only speaks for its command.
        if peer.runs.is_some() {
            return Ok(tree);
        }
        let adopted = self.adopt_descendants(tree, &[peer.pid], peer.uid);
        // What its profile knows as plumbing, its first hook too, is part of its start-up.
        let (policy, mut plumbing) = (self.session(tree)?.policy.rules.clone(), HashSet::new());
        for entry in &adopted {
            let helper = || policy.helper_for(name, &process::command_line(entry.pid));
            if plumbing.contains(&entry.parent)
                || (by_hook
                    && entry.parent == peer.pid
                    && (helper().is_some() || Entry::of(entry.pid).is_none()))
            {
                plumbing.insert(entry.pid);
            }
        }
        let earlier = (adopted.len() - plumbing.len()) as u64;
        if earlier > 0 {
            let detail = format!(
                "the agent had started {} before it reported in",
                count(earlier, "process")
            );
            self.session(tree)?.add_gap(Cause::StartedEarlier, detail);
        }
        Ok(tree)
    }

    fn open_for_agent(&mut self, peer: &Peer, policy: ChosenPolicy) -> Result<Tree> {
        let entry = Entry::of(peer.pid)
            .context("the process is gone, or outside the daemon's pid namespace")?;
        let tree = self.begin(process::argv(peer.pid), peer.pid, peer.uid, policy)?;
        ensure!(self.adopt_stranger(tree, entry, None), "the process is gone");
        if entry.started_before(self.began) {
            let [agent, daemon] =
                [entry.start, self.began].map(|time| clock::wall_time(time).strftime("%F %T"));
            let detail = format!("the agent began at {agent} UTC, and the daemon only at {daemon}");
            self.session(tree)?.add_gap(Cause::StartedEarlier, detail);
        }
        Ok(tree)
    }

    pub fn attach(&mut self, peer: &Peer, pid: u32, policy: ChosenPolicy) -> Result<Tree> {
        ensure!(self.own.is_daemon, "attaching needs `observer daemon`");
        let entry = Entry::of(pid).with_context(|| format!("there is no process {pid}"))?;
        let owner = process::owner(pid).unwrap_or(0);
        ensure!(peer.may_read(owner), "process {pid} is another user's");
        ensure!(
            process::open(pid)
                .and_then(|process| process.status().ok())
                .is_some_and(|status| status.tgid == status.pid),
            "{pid} is a thread; give its process"
        );
        ensure!(pid != std::process::id(), "the daemon cannot watch itself");
        ensure!(self.tracer.member(pid).is_none(), "process {pid} is being watched already");
        let tree = self.begin(process::argv(pid), pid, owner, policy)?;
        ensure!(self.adopt_stranger(tree, entry, None), "process {pid} has ended");
        let total = 1 + self.adopt_descendants(tree, &[pid], peer.uid).len() as u64;
        let session = self.session(tree)?;
        let detail =
            format!("{} had been running before the observer attached", count(total, "process"));
        session.add_gap(Cause::StartedEarlier, detail);
        Ok(tree)
    }
}
