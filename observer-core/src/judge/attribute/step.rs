//! Settles whose an effect is, and notes all that its ruling may depend on.

use std::rc::Rc;

use super::{observed::ObservedEffect, serving, targets, unannounced::Unannounced};
use crate::{
    judge::{
        case::{AttributedEffect, CallState, Case, Connection, StdinCall, Table, first_rule},
        memory::{Owner, TrackedCall},
        process::{Process, ShellRole},
        session::Session,
    },
    record::{Action, Actor, Address, Doubt, Mark, RequestedHost, Time},
};

#[derive(Default)]
pub struct Attributor {
    unannounced: Unannounced,
}

impl Attributor {
    pub fn attribute(
        &mut self,
        session: &mut Session,
        observed: ObservedEffect,
    ) -> AttributedEffect {
        let ObservedEffect { number, time, effect, mut process, requested_host, facts, .. } =
            observed;
        let actor = &effect.actor;
        let reporter = session.agents.get(actor.mark.map_or(actor.pid, |mark| mark.agent));
        let is_by_agent = actor.mark.is_none() && reporter.is_some();
        if is_by_agent {
            process = agent_process(session, actor, time, process);
        } else {
            // The branch goes on changing, and the ruling is about how it stands now.
            process.branch = Rc::new((*process.branch).clone());
        }
        let agent = reporter.or(session.agents.latest());
        let has_agent = agent.is_some();
        let agent = agent.unwrap_or(&session.agents.placeholder).clone();
        let mut attributed = AttributedEffect {
            number,
            time,
            effect,
            process,
            index: session.index_for(&agent),
            is_by_agent,
            has_agent,
            call_state: CallState::default(),
            connection: Connection::default(),
            targets: Vec::new(),
            facts,
            fate: None,
        };
        if matches!(attributed.effect.action, Action::Connect(_)) {
            trace_connection(session, &mut attributed, requested_host.as_ref());
        }
        serving::give_to_open_call(session, &mut attributed);
        note_reach(session, &mut attributed);
        attributed.call_state = call_state(session, &attributed);
        attributed.targets = targets::of(session, &attributed);
        // This is a gap even if all that the process does is harmless: a call may have gone unrecorded.
        if matches!(attributed.process.owner, Owner::Unreported) && !is_by_agent {
            self.unannounced.report(session, &attributed);
        }
        targets::enter_in_ledger(&mut session.ledger, &attributed);
        attributed
    }
}

/// The agent's own process works for the call that is open on the acting thread.
fn agent_process(session: &Session, actor: &Actor, time: Time, seen: Process) -> Process {
    let mark = Mark { agent: actor.pid, thread: actor.thread, time };
    let mut process = Process::beginning(actor, Some(mark), &session.calls, ShellRole::Descendant);
    process.image = seen.image;
    // The agent's start-up, before it could report, is no gap.
    if matches!(process.owner, Owner::Unreported) && session.calls.is_starting(actor.pid, time) {
        process.owner = Owner::Nobody;
    }
    process
}

/// Finds out whether a connection goes to the agent's own proxy, and the names of its host.
fn trace_connection(
    session: &mut Session,
    attributed: &mut AttributedEffect,
    requested: Option<&RequestedHost>,
) {
    attributed.connection.is_proxy_request =
        matches!(requested, Some(RequestedHost::ProxyRequest(_)));
    if attributed.index.has_relays && !attributed.is_by_agent {
        attributed.call_state = call_state(session, attributed);
        let case = Case::new(attributed, &session.hosts);
        let is_relay = |target| first_rule(&case, Table::Relay, target).is_some();
        attributed.connection.is_relay = targets::of(session, attributed).iter().any(is_relay);
    }
    let Action::Connect(Address::Inet(address)) = attributed.effect.action else { return };
    let (hosts, is_relay) = (&mut session.hosts, attributed.connection.is_relay);
    attributed.connection.host_names = match requested {
        Some(RequestedHost::ProxyRequest(name)) if is_relay => {
            hosts.note_relayed(name);
            vec![name.clone()]
        }
        _ if is_relay => Vec::new(),
        _ => {
            let resolved = hosts.of(address.ip(), None, false);
            hosts.of(address.ip(), requested, attributed.index.agent.is_proxy(address, &resolved))
        }
    };
}

/// Notes what an effect tells of commands that cannot be undone, and of the servers that they may act on.
fn note_reach(session: &mut Session, attributed: &mut AttributedEffect) {
    let server = match &attributed.effect.action {
        Action::Exec(_) => {
            let image = attributed.process.image.as_ref().filter(|_| attributed.exec().is_some());
            if let Some(image) = image
                && let Some(rule) =
                    image.exec().and_then(|exec| image.program.irreversible(exec, session.policy()))
            {
                image.irreversible.get_or_init(|| rule.clone());
            }
            return;
        }
        Action::Listen(address) => {
            return session.note_port(attributed.effect.actor.pid, address.port());
        }
        Action::Connect(_) if attributed.leaves_machine() => {
            attributed.call().inspect(|call| call.reaches_out.set(true));
            return;
        }
        Action::Connect(Address::Inet(address)) => session.ports.get(&address.port()).copied(),
        Action::Connect(Address::Unix(socket)) => {
            session.ledger.writer(socket).and_then(|own| own.call)
        }
        _ => return,
    };
    let server = server.and_then(|call| session.calls.get(call));
    attributed.connection.is_to_own_server = server
        .zip(attributed.call())
        .is_some_and(|(server, call)| server.family == call.family && !server.reaches_out.get());
}

fn call_state(session: &Session, attributed: &AttributedEffect) -> CallState {
    let doubt = session.agents.doubt_of(&attributed.index.agent);
    let Some(call) = attributed.call() else {
        return CallState {
            doubt: doubt.max(doubt_around(session, attributed)),
            ..CallState::default()
        };
    };
    let input = |call: &Rc<TrackedCall>| StdinCall {
        call: call.clone(),
        is_approved_by_person: call.is_approved_by_person(),
    };
    CallState {
        decision: call.decision.borrow().clone(),
        has_ended: call.ended.get().is_some_and(|ended| ended < attributed.time),
        stdin_calls: call.stdin_calls.borrow().iter().map(input).collect(),
        mode: session.modes.of(&call.record().conversation),
        doubt: doubt.max(call.doubt.get()),
    }
}

/// What no call owns may be the work of an open call that was not understood.
fn doubt_around(session: &Session, attributed: &AttributedEffect) -> Option<Doubt> {
    let Owner::Nobody = attributed.process.owner else { return None };
    let began = attributed.effect.actor.mark.map_or(attributed.time, |mark| mark.time);
    let open = session.calls.open_at(attributed.index.agent.pid, began);
    open.filter_map(|call| call.doubt.get()).find(|doubt| *doubt == Doubt::Calls)
}
