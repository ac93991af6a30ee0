//! Which reads are worth a record. The kernel tells them by a name or two, and so offers too many.

use super::session::Session;
use crate::{
    name::Name,
    path,
    policy::{Landmark, Policy, Scope, Spelling},
    record::{Agent, Effect},
};

/// The landmarks of the secrets, by the policy's paths and by where the agent's links lead those.
/// With each, whether it is of one of the user's own entries.
pub fn landmarks(policy: &Policy, agent: &Agent) -> Vec<(Landmark, bool)> {
    let (scope, mut all) = (Scope::of(agent), Vec::new());
    let home = scope.place("home").first().unwrap_or(&agent.home);
    for rule in &policy.secret {
        for spelling in rule.paths.iter().flat_map(|pattern| pattern.spellings(&scope)) {
            let stem = agent.links.iter().fold(spelling.stem.clone(), |stem, (link, real)| {
                path::below(link, &stem).map_or(stem.clone(), |rest| path::join(real, rest))
            });
            let real = Spelling { stem, glob: spelling.glob.clone() };
            let found = [spelling, real].into_iter().filter_map(|own| own.landmark(home));
            all.extend(found.map(|own| (own, policy.changed.contains_key(&rule.id))));
        }
    }
    all
}

/// The landmarks of what refused calls asked to read.
pub(super) fn of_refusals(session: &Session) -> Vec<Landmark> {
    let agent = session.agents.latest().unwrap_or(&session.agents.placeholder);
    let of_path =
        |path: &Name| Spelling { stem: path.clone(), glob: String::new() }.landmark(&agent.home);
    session.refusals.reads().filter_map(of_path).collect()
}

/// Whether a read of `file` by the effect's process is of a secret, or of what was refused.
pub(super) fn is_watched(session: &Session, effect: &Effect, file: &Name) -> bool {
    let actor = &effect.actor;
    let own = session.agents.get(actor.mark.map_or(actor.pid, |mark| mark.agent));
    let Some(agent) = own.or(session.agents.latest()) else { return false };
    let workspace = session.lineage.get(actor.pid).and_then(|own| own.workspace.as_ref());
    let scope = Scope { agent, workspace, cwd: workspace };
    let names: Vec<_> = [file.clone()].into_iter().chain(agent.aliases_of(file)).collect();
    session.policy().secret.iter().any(|rule| rule.covers(&names, &scope))
        || session.refusals.covers_read(file)
}
