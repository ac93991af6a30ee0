//! Reads an event of an agent's own telemetry.

use observer_core::protocol::Telemetry;

use super::{
    agents::HOOKED,
    hooks::{adapter::Adapter, event::Attributes, mismatch::Mismatch},
};

/// Returns `None` unless the event tells of a decision.
pub fn read_event(event: &Attributes) -> Option<Telemetry> {
    let is_its_decision = |adapter: &&dyn Adapter| {
        event.get("event.name").is_some_and(|name| name == adapter.decision_event().0)
    };
    let adapter = HOOKED.into_iter().find(is_its_decision)?;
    let id = adapter.decision_event().1;
    let misread =
        |call, Mismatch { doubt, detail }| Telemetry::NotUnderstood { call, doubt, detail };
    let Some(call) = event.get(id).cloned() else {
        return Some(misread(
            None,
            Mismatch::of_decisions(format!("a telemetry event has no `{id}`")),
        ));
    };
    match adapter.decision_in(event) {
        Ok(decision) => Some(Telemetry::Decision { call, decision: decision? }),
        Err(mismatch) => Some(misread(Some(call), mismatch)),
    }
}
