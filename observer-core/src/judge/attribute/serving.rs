//! Effects that belong to a call though their process does not: a service's, and the agent's own.

use std::rc::Rc;

use crate::{
    judge::{
        case::AttributedEffect,
        memory::{Owner, TrackedCall},
        session::Session,
    },
    policy::is_listed,
    record::{Action, Address, Created, Effect, Outcome},
};

/// Whether the call names the effect's target, or a file or folder on the way to it.
fn names(call: &TrackedCall, effect: &Effect, host_names: &[String]) -> bool {
    let (writes, reached) = (&call.text.writes, &call.text.reached);
    match &effect.action {
        Action::Connect(Address::Inet(address)) => writes.has_host(address.ip(), host_names),
        // Where a call has a thread, the thread tells which of the agent's own effects are the call's.
        _ if effect.actor.mark.is_none() && call.record().thread.is_some() => false,
        Action::Read { file } => {
            call.text.reads.has(&file.path)
                || (effect.actor.mark.is_some() && reached.has(&file.path))
        }
        Action::Create { file, what: Created::Folder, .. } if reached.lie_below(&file.path) => true,
        Action::Signal { .. } => false,
        action => action.file().is_some_and(|file| {
            reached.covering(&file.path).is_some() || reached.have_variant(&file.path)
        }),
    }
}

/// A service's effect goes to the call that is open on it; of several, to one that names it. The
/// agent's own goes to an open call that names it.
pub fn give_to_open_call(session: &mut Session, attributed: &mut AttributedEffect) {
    let Owner::Nobody = attributed.process.owner else { return };
    let AttributedEffect { effect, process, time, connection, .. } = &*attributed;
    let mark = effect.actor.mark;
    let root = process.image.as_ref().and_then(|image| image.chain().last()?.exec());
    let helper = process.branch.helper.get();
    let is_served = |call: &&Rc<TrackedCall>| match mark {
        None => !call.record().any_service || matches!(effect.action, Action::Connect(_)),
        Some(mark) => {
            root.is_some_and(|root| call.text.is_served_by(root))
                || helper.is_some_and(|helper| is_listed(&helper.serves, &call.record().tool))
                || (call.record().any_service && helper.is_none() && mark.time < call.started)
        }
    };
    let agent = mark.map_or(effect.actor.pid, |mark| mark.agent);
    let open = || session.calls.open_at(agent, *time).filter(is_served);
    // One that was refused may still be open while the same is asked again.
    let is_refused = |call: &&Rc<TrackedCall>| call.decision.borrow().outcome == Outcome::Refused;
    let naming =
        open().filter(|call| names(call, effect, &connection.host_names)).min_by_key(is_refused);
    let Some(call) = naming.or_else(|| mark.and(open().next())).cloned() else {
        return;
    };
    // A service also works by itself, and an agent makes folders for its own files.
    let is_folder = matches!(effect.action, Action::Create { what: Created::Folder, .. });
    if naming.is_some() && !effect.failed() && !is_folder {
        call.begins_to_run();
        session.announce_answer(&call);
    }
    attributed.process.take_owner(Owner::Call(call));
    attributed.process.is_serving = true;
}
