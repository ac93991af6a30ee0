//! Finds the processes that left a tree's line of descent while no daemon was watching.

use hashbrown::HashMap;
use observer_core::{
    record::{Actor, Cause, Mark, Time},
    words::count,
};

use super::sessions::Sessions;
use crate::{
    sensor::Tree,
    system::process::{self, Entry},
};

const MAX_NAMED: usize = 10;

impl Sessions {
    /// `known` are the session's processes as of `stopped`, whether or not they still live. An orphan is
    /// adopted if one of them leads its process group or its session. Any other orphan of that user's
    /// could be anyone's, and is told of.
    pub fn adopt_orphans(&mut self, tree: Tree, known: &[Actor], stopped: Time, user: u32) {
        let is_itself =
            |own: &&Actor| Entry::of(own.pid).is_none_or(|now| now.started_at(own.start));
        let leaders: HashMap<_, _> =
            known.iter().filter(is_itself).map(|own| (own.pid, own.mark)).collect();
        // A process above the tree may take in orphans, as an init does.
        let roots = known.iter().filter(|own| own.mark.is_none()).take(MAX_NAMED);
        let above = roots.flat_map(|root| process::lineage(root.pid).skip(1));
        let above: HashMap<_, _> = above.map(|entry| (entry.pid, entry.leaders[1])).collect();
        let is_orphan = |entry: &Entry| {
            process::is_init(entry.parent)
                || above.get(&entry.parent).is_some_and(|session| *session != entry.leaders[1])
        };
        let mut strays = Vec::new();
        for entry in Entry::all() {
            if entry.started_before(stopped)
                || entry.pid == std::process::id()
                || self.tracer.member(entry.pid).is_some()
                || process::owner(entry.pid) != Some(user)
            {
                continue;
            }
            if let Some((&agent, mark)) =
                entry.leaders.iter().find_map(|pid| leaders.get_key_value(pid))
            {
                let mark = mark.unwrap_or(Mark { agent, thread: 0, time: entry.start });
                self.adopt_stranger(tree, entry, Some(mark));
                self.adopt_descendants(tree, &[entry.pid], user);
            } else if is_orphan(&entry) {
                strays.push(entry.pid);
            }
        }
        if let Some(session) = self.open.get_mut(&tree).filter(|_| !strays.is_empty()) {
            let names: Vec<_> =
                strays.iter().take(MAX_NAMED).map(|pid| process::describe(*pid)).collect();
            let detail = format!(
                "{} that may be the agent's began while the daemon was down, and ran on unseen: {}",
                count(strays.len() as u64, "process"),
                names.join(", ")
            );
            session.add_gap(Cause::StillRunning, detail);
        }
    }
}
