//! The records that tell a fresh judge what still matters of a session that rolls over.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use super::{
    memory::{Owner, TrackedCall},
    session::Session,
};
use crate::record::{self, Body, CallNumber, Cause, Effect, Gap, Outcome, Time, Unsupported};

const MAX_AGENTS: usize = 1024;
const MAX_MODES: usize = 4096;
const MAX_CHILDREN: usize = 1024;
const MAX_CALLS: usize = 1024;
/// The cap on the text of the calls that are open or own a process. Refusals have their own.
const MAX_TEXT_BYTES: usize = 4 << 20;

/// A child of an agent that is alive, or has left a live process behind.
struct Child<'a> {
    pid: u32,
    /// The child's own execs, the first one first.
    execs: Vec<Arc<Effect>>,
    call: Option<&'a Rc<TrackedCall>>,
    is_alive: bool,
}

/// The list is bounded. If that leaves something out, it ends with a gap.
pub fn records(session: &Session) -> Vec<Body> {
    let mut agents = session.agents.live();
    let mut modes = session.modes.all();
    let mut children = children(session);
    let (refusals, has_all_refusals) = session.refusals.sources();
    let mut is_complete = has_all_refusals
        & keep_last(&mut agents, MAX_AGENTS)
        & keep_last(&mut modes, MAX_MODES)
        & keep_last(&mut children, MAX_CHILDREN);

    // An open call that was refused matters only while its refusal stands.
    let is_wanted = |call: &&Rc<TrackedCall>| {
        call.decision.borrow().outcome != Outcome::Refused
            || refusals.iter().any(|refused| refused.number == call.number())
    };
    let open = agents.iter().flat_map(|agent| session.calls.open_at(agent.pid, Time::MAX));
    let mut running = BTreeMap::new();
    for call in open.filter(is_wanted).chain(children.iter().filter_map(|child| child.call)) {
        let inputs = call.stdin_calls.borrow();
        running.extend(inputs.iter().chain([call]).map(|call| (call.number(), call.clone())));
    }
    let mut bytes: usize = running.values().map(|call| call.record().text_bytes()).sum();
    while (running.len() > MAX_CALLS || bytes > MAX_TEXT_BYTES)
        && let Some((_, oldest)) = running.pop_first()
    {
        bytes -= oldest.record().text_bytes();
        is_complete = false;
    }

    let mut records = Vec::new();
    for agent in &agents {
        records.push(Body::Agent(Arc::clone(agent)));
        records.extend(session.agents.standing_doubt(agent.pid).cloned().map(Body::Unsupported));
    }
    records.extend(modes.into_iter().map(Body::Mode));
    let mut calls: BTreeMap<CallNumber, _> =
        refusals.into_iter().map(|call| (call.number, ended_call(call))).collect();
    calls.extend(running.iter().map(|(number, call)| (*number, running_call(call))));
    records.extend(calls.into_values().flatten());
    // An exited child comes first, since a live one may have its id by now.
    children.sort_by_key(|child| child.is_alive);
    for Child { pid, execs, call, is_alive } in children {
        let call = call.map(|call| call.number());
        records.extend(execs.into_iter().map(|exec| Body::Carried { exec, call }));
        records.extend((!is_alive).then_some(Body::Exit { pid }));
    }
    let silent = agents.iter().filter(|agent| session.calls.is_silent(agent.pid));
    records.extend(silent.map(|agent| Body::Silence { agent: agent.pid }));
    if !is_complete {
        let detail = "the earlier session had too many calls, processes or modes to carry over";
        records.push(Body::Gap(Gap::new(Cause::MissingRecords, detail)));
    }
    records
}

/// Returns whether all were kept.
fn keep_last<T>(items: &mut Vec<T>, cap: usize) -> bool {
    let excess = items.len().saturating_sub(cap);
    items.drain(..excess);
    excess == 0
}

fn ended_call(call: Arc<record::Call>) -> Vec<Body> {
    let end = Body::End { call: call.number, ran: false };
    vec![Body::Call(call), end]
}

fn running_call(call: &TrackedCall) -> Vec<Body> {
    let (number, record) = (call.number(), call.record());
    let mut records = vec![Body::Call(call.present_record())];
    records.extend(call.doubt.get().map(|doubt| {
        let detail = "a call that began in the earlier session".into();
        Body::Unsupported(Arc::new(Unsupported {
            agent: record.agent,
            doubt,
            call: Some(number),
            detail,
        }))
    }));
    if call.ended.get().is_some() || call.is_cut_off.get() {
        records.push(Body::End { call: number, ran: false });
    } else {
        let threads = call.threads.borrow();
        let others = threads.iter().filter(|(thread, _)| Some(*thread) != record.thread);
        records.extend(others.map(|&(thread, _)| Body::Thread { call: number, thread }));
    }
    records
}

/// The oldest comes first. One whose owner is not known is left out, and so stays unknown.
fn children(session: &Session) -> Vec<Child<'_>> {
    let mut processes: Vec<_> = session.lineage.live().collect();
    // A child speaks for its own branch if it is alive.
    processes.sort_by_key(|(pid, process)| (*pid != process.branch.root, *pid));
    let mut branches = BTreeSet::new();
    let mut children = BTreeMap::new();
    for (pid, process) in processes {
        let root = process.branch.root;
        let images = process.image.iter().flat_map(|image| image.public.chain());
        let mut own: Vec<_> = images.filter(|image| image.pid() == root).collect();
        own.reverse();
        let Some(first) = own.first() else { continue };
        let call = match &process.owner {
            Owner::Call(call) => {
                Some(session.calls.successor_of(call).filter(|_| pid == root).unwrap_or(call))
            }
            Owner::Nobody => None,
            Owner::Unknown | Owner::Unreported => continue,
        };
        let actor = first.effect.actor;
        if actor.mark.is_some_and(|mark| session.agents.is_live(mark.agent))
            && branches.insert((root, actor.start))
        {
            let execs = own.iter().map(|image| image.effect.clone()).collect();
            children.insert(first.number, Child { pid: root, execs, call, is_alive: pid == root });
        }
    }
    children.into_values().collect()
}
