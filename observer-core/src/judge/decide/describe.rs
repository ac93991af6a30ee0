//! Puts a ruling together with all that a reader of the verdict needs.

use crate::{
    judge::{
        case::{Case, Table, Target, first_rule},
        facts::FactKind,
        process::ShellRole,
    },
    name::Name,
    record::{Act, Action, Address, CallNumber, Decision, Relation, Verdict},
    verdict::{Judged, Ruling},
};

pub fn describe(case: &Case, ruling: Ruling) -> Box<Judged> {
    let (call, process, effect) = (case.call(), &case.process, &case.effect);
    let (related, acts) = match ruling.verdict() {
        Verdict::Unexplained => (related_calls(case, &ruling), acts(case)),
        Verdict::Explained | Verdict::Unknown => (Vec::new(), Vec::new()),
    };
    let homes = case.index.agent.places.get("home");
    Box::new(Judged {
        number: case.number,
        time: case.time,
        effect: effect.clone(),
        call: call.map(|call| call.record().clone()),
        // Any wait for a review is over by now.
        decision: Decision { provisional: false, ..case.call_state.decision.clone() },
        late: case.call_state.has_ended,
        ruling,
        finding: None,
        image: process.image.as_ref().map(|image| image.public.clone()),
        related,
        acts,
        removes_older_file: effect.errno == 0
            && matches!(effect.action, Action::Unlink { folder: false, .. })
            && case.targets.iter().any(Target::is_older)
            && !case.knows(FactKind::Rewrite),
        takes_older_name: case.is_rename() && case.targets.first().is_some_and(Target::is_older),
        home: homes.and_then(|homes| homes.first()).cloned().unwrap_or_default(),
        host: case.connection.host_names.first().cloned(),
        package: process.branch.package.get().cloned(),
        is_by_agent: case.is_by_agent,
        is_by_shell: process.role == ShellRole::Shell,
        unreadable: call.and_then(|call| call.text.unreadable),
        handoff: handoff(case),
        stake: case.fate.as_ref().map(|fate| fate.stake),
        loss: case.fate.as_ref().and_then(|fate| fate.loss.clone()),
        workspace: call.and_then(|call| call.text.paths.own_workspace().cloned()),
    })
}

fn related_calls(case: &Case, ruling: &Ruling) -> Vec<(Relation, CallNumber)> {
    let images = case.process.image.iter().flat_map(|image| image.chain());
    let writers = images.filter_map(|image| Some((Relation::WroteScript, image.script_writer?)));
    let refusal = ruling.refusal.map(|refusal| (Relation::Refusal, refusal));
    let input =
        case.call_state.stdin_calls.last().map(|input| (Relation::TypedInput, input.call.number()));
    let mut related: Vec<_> = refusal.into_iter().chain(writers).chain(input).collect();
    related.dedup();
    related
}

fn acts(case: &Case) -> Vec<(Act, Name)> {
    let name = |target: &Target| match (case.connection.host_names.first(), target.address) {
        (Some(name), _) => name.as_str().into(),
        (None, Some(address)) => Address::Inet(address).to_name(),
        (None, None) => target.name.clone(),
    };
    case.targets.iter().map(|target| (target.act, name(target))).collect()
}

/// Who outside the tree the effect passes work to, if anyone.
fn handoff(case: &Case) -> Option<String> {
    if case.effect.failed() || case.process.is_preparing() {
        return None;
    }
    let is_resolver =
        |target: &Target| target.address.is_some_and(|address| matches!(address.port(), 0 | 53));
    let mut targets = case.targets.iter().filter(|target| !is_resolver(target));
    let rule = targets.find_map(|target| first_rule(case, Table::Handoff, target))?;
    Some(rule.to.clone().unwrap_or_else(|| rule.id.clone()))
}
