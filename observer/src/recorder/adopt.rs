//! Takes up processes that are already running: an agent that reports in, a tree that a user
//! attaches, and the sessions of a daemon that stopped.

use anyhow::{Context, Result, ensure};
use hashbrown::HashSet;

use super::{Peer, Recorder, UserPolicy, session::Session};
use crate::{
    clock,
    intake::protocol::Hello,
    name::Name,
    policy::{self, PolicyFile},
    process::{self, Entry},
    record::{Actor, Body, Cause, Gap, Mark, Record},
    replay,
    report::count,
    sensor::{Tree, role},
    store::{Batch, Listing, Selection},
};

/// Processes may fork while their parents are being adopted.
const MAX_ROUNDS: usize = 8;

impl Recorder {
    /// True if the process is now in the tree, and was not before.
    fn adopt(&mut self, tree: Tree, actor: Actor, role: u16) -> bool {
        if !self.sensor.adopt(&actor, tree, role) {
            return false;
        }
        // It may have exited before it was in the map, which would then keep it for ever.
        let is_alive = Entry::of(actor.pid).is_some_and(|entry| entry.started_at(actor.start));
        if !is_alive {
            self.sensor.untrack(actor.pid);
        }
        is_alive
    }

    fn adopt_stranger(&mut self, tree: Tree, entry: Entry, mark: Option<Mark>) -> bool {
        // An image that no exec record accounts for tells the judge that it knows nothing of it.
        let actor = Actor { pid: entry.pid, start: entry.start, image: 1, thread: 0, mark };
        let is_adopted = self.adopt(tree, actor, 0);
        if let Some(session) = self.sessions.get_mut(&tree).filter(|_| is_adopted) {
            session.add_now(Body::Fork { child: actor, parent: entry.parent });
        }
        is_adopted
    }

    /// Returns them, each after its parent.
    fn adopt_descendants(&mut self, tree: Tree, roots: &[u32], user: u32) -> Vec<Entry> {
        let mut adopted = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let before = adopted.len();
            for entry in process::descendants(roots) {
                let Some((_, parent)) =
                    self.sensor.actor(entry.parent).filter(|(own, _)| *own == tree)
                else {
                    continue;
                };
                let is_agent = self
                    .sensor
                    .member(entry.parent)
                    .is_some_and(|member| member.role & role::MARKS != 0);
                let mark = if is_agent {
                    Some(Mark { agent: entry.parent, thread: 0, time: entry.start })
                } else {
                    parent.mark
                };
                let is_theirs = entry.pid != std::process::id()
                    && (user == 0 || process::owner(entry.pid) == Some(user));
                match self.sensor.actor(entry.pid) {
                    None if is_theirs && self.adopt_stranger(tree, entry, mark) => {
                        adopted.push(entry)
                    }
                    // Forked before its parent reported in. Unmarked, it could pass for an agent too.
                    Some((own, actor)) if own == tree && actor.mark.is_none() => {
                        self.sensor.mark(entry.pid, mark)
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

    pub(super) fn adopt_agent(&mut self, peer: &Peer, hello: &Hello) -> Result<Tree> {
        let tree = match self.sensor.member(peer.pid) {
            Some(member) if member.role & role::MARKS != 0 => return Ok(member.tree),
            Some(member) => member.tree,
            None => self.open_for_agent(peer, hello.home())?,
        };
        self.sensor.mark_children(peer.pid)?;
        // A `run` is no agent's process: it only speaks for its command.
        if peer.runs.is_some() {
            return Ok(tree);
        }
        let adopted = self.adopt_descendants(tree, &[peer.pid], peer.uid);
        // What its profile knows as plumbing, its first hook too, is part of its start-up.
        let (policy, mut plumbing) = (self.session(tree)?.policy.clone(), HashSet::new());
        for entry in &adopted {
            let helper = || policy.helper_for(&hello.agent, &process::command_line(entry.pid));
            if plumbing.contains(&entry.parent)
                || (hello.hook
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
            self.session(tree)?.add_now(Body::Gap(Gap::new(Cause::StartedEarlier, detail)));
        }
        Ok(tree)
    }

    pub(super) fn policy_in_home(&self, home: Option<&Name>, user: u32) -> Result<UserPolicy> {
        let file = home.map_or(Ok(None), |home| policy::file_owned_by(home.as_path(), user))?;
        self.policy_under(file.as_ref())
    }

    fn open_for_agent(&mut self, peer: &Peer, home: Option<&Name>) -> Result<Tree> {
        let entry = Entry::of(peer.pid)
            .context("the process is gone, or outside the daemon's pid namespace")?;
        // A mistake in the user's file must not leave their agent unwatched.
        let (policy, mistake) = match self.policy_in_home(home, peer.uid) {
            Ok(policy) => (policy, None),
            Err(error) => (self.policy_under(None)?, Some(error)),
        };
        let tree = self.open(process::argv(peer.pid), peer.pid, peer.uid, policy)?;
        ensure!(self.adopt_stranger(tree, entry, None), "the process is gone");
        if let Some(error) = mistake {
            let detail = format!("the user's policy was not applied: {error:#}");
            self.session(tree)?.add_now(Body::Gap(Gap::new(Cause::BadPolicy, detail)));
        }
        Ok(tree)
    }

    pub(super) fn attach(
        &mut self,
        peer: &Peer,
        pid: u32,
        policy: Option<&PolicyFile>,
    ) -> Result<String> {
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
        ensure!(self.sensor.member(pid).is_none(), "process {pid} is being watched already");
        let tree = self.open(process::argv(pid), pid, owner, self.policy_under(policy)?)?;
        ensure!(self.adopt_stranger(tree, entry, None), "process {pid} has ended");
        let total = 1 + self.adopt_descendants(tree, &[pid], peer.uid).len() as u64;
        let session = self.session(tree)?;
        let detail =
            format!("{} had been running before the observer attached", count(total, "process"));
        session.add_now(Body::Gap(Gap::new(Cause::StartedEarlier, detail)));
        let id = session.id.clone();
        self.save(tree).ok();
        Ok(id)
    }

    /// Goes on with the sessions that an earlier daemon left unfinished.
    pub fn resume_all(&mut self) -> Result<()> {
        for listing in self.store.sessions(&Selection::default())? {
            if listing.recorder.is_daemon
                && !listing.summary.finished
                && !listing.is_running
                && listing.records > 0
                && let Err(error) = self.resume(&listing)
            {
                log::warn!("cannot take up session {}: {error:#}", listing.id);
            }
        }
        Ok(())
    }

    fn resume(&mut self, listing: &Listing) -> Result<()> {
        let mut session = Session::new(
            listing.id.clone(),
            Batch::after(listing, &self.own),
            self.store.masking_key(listing)?,
        );
        replay::records(&mut &self.store, listing, &mut 1, |record| {
            session.recall(&record);
            Ok(())
        })?;
        let stopped = session.latest;
        let away = clock::now().saturating_sub(stopped) / 1_000_000;
        let detail = if listing.recorder.is_of_this_boot() {
            format!(
                "the daemon stopped, and nothing was seen for up to {}.{:03} s",
                away / 1000,
                away % 1000
            )
        } else {
            "the machine went down before the session ended".into()
        };
        session.add(Record(stopped, Body::Gap(Gap::new(Cause::Interrupted, detail))));
        let mut agents: Vec<_> = session.agents.keys().copied().collect();
        agents.sort_unstable();
        for &agent in &agents {
            session.add(Record(stopped, Body::Silence { agent }));
        }

        let (tree, user, watched) = (self.new_tree()?, session.user(), session.live.clone());
        for agent in session.agents.values() {
            if let Some(name) = session.policy.call_variable(&agent.name) {
                self.sensor.read_variable(tree, name)?;
            }
        }
        self.sessions.insert(tree, session);
        let mut roots = Vec::new();
        for (pid, actor) in watched {
            let role = if agents.contains(&pid) { role::MARKS } else { 0 };
            if listing.recorder.is_of_this_boot() && self.adopt(tree, actor, role) {
                roots.push(pid);
            } else {
                self.session(tree)?.add(Record(stopped, Body::Exit { pid }));
            }
        }
        self.adopt_descendants(tree, &roots, user);
        // On a full disk it is watched all the same, and saved later.
        self.save(tree).ok();
        Ok(())
    }
}
