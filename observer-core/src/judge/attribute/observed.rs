//! An effect as it arrives, and the facts that it needs before it can be attributed.

use std::sync::Arc;

use crate::{
    judge::{
        facts::{Fact, FactKind, Facts, Wait},
        process::Process,
        session::Session,
    },
    record::{Action, Address, Effect, Outcome, RequestedHost, Time},
};

pub struct ObservedEffect {
    pub number: u64,
    pub time: Time,
    pub effect: Arc<Effect>,
    /// The process as it stood, since it may exit while the effect waits.
    pub process: Process,
    /// The effect is a connection whose result and first bytes are worth waiting for.
    pub is_connecting: bool,
    pub requested_host: Option<RequestedHost>,
    pub facts: Facts,
}

/// Numbers the effect, and brings its process up to date.
pub fn observe(session: &mut Session, effect: &Arc<Effect>, time: Time) -> ObservedEffect {
    session.effect_count = session.effect_count.saturating_add(1);
    let process = session.process_after(effect);
    let call = process.owner.call();
    if let (Action::Exec(_), Some(call)) = (&effect.action, call) {
        session.announce_answer(call);
    }
    // An answer that comes later must not excuse what ran without one.
    let is_allowed = || call.is_none_or(|call| call.decision.borrow().outcome == Outcome::Allowed);
    let is_stream = !effect.datagram
        && matches!(effect.action, Action::Connect(Address::Inet(address)) if address.port() != 53);
    if is_stream
        && matches!(effect.action, Action::Connect(Address::Inet(own)) if !own.ip().is_loopback())
    {
        process.tools().for_each(|tool| tool.image.has_connected.set(true));
    }
    ObservedEffect {
        number: session.effect_count,
        time,
        effect: effect.clone(),
        is_connecting: is_stream && is_allowed() && !effect.failed(),
        process,
        requested_host: None,
        facts: Facts::default(),
    }
}

pub fn missing_fact(session: &Session, observed: &ObservedEffect) -> Option<Wait> {
    let (actor, facts) = (&observed.effect.actor, observed.facts);
    if observed.is_connecting && !facts.was_awaited(FactKind::Connection) {
        return Some(Wait { fact: Fact::Connection(observed.time), pid: actor.pid });
    }
    let is_first = session.agents.latest().is_none();
    // With no agent in an adopted tree, waiting for one could not make its past known.
    let is_adopted = observed.process.is_uncertain && is_first;
    let may_be_agent =
        actor.mark.is_none() && session.agents.get(actor.pid).is_none() && !is_adopted;
    (may_be_agent && !facts.was_awaited(FactKind::AgentReport))
        .then_some(Wait { fact: Fact::AgentReport { is_first }, pid: actor.pid })
}
