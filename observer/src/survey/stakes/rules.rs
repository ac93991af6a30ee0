//! The part of the policy that the survey goes by.

use std::sync::Arc;

use observer_core::{
    name::Name,
    path,
    policy::{Policy, Rule, Scope},
    record::{Act, Agent},
};
use serde::{Deserialize, Serialize};

/// A rule with any other key says something of the process too, which only the judge knows.
const KEYS_OF_PLACE: [&str; 9] = [
    "id",
    "reason",
    "effects",
    "paths",
    "except",
    "despite",
    "without_call",
    "disposable",
    "generated",
];

#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    agent: Arc<Agent>,
    generated: Vec<Arc<Rule>>,
    data: Vec<Arc<Rule>>,
    secret: Vec<Arc<Rule>>,
    pub(super) keeps: bool,
}

fn is_of_place(rule: &Rule) -> bool {
    let keys = serde_json::to_value(rule).unwrap_or_default();
    keys.as_object().is_some_and(|keys| keys.keys().all(|key| KEYS_OF_PLACE.contains(&&**key)))
}

impl Rules {
    pub fn new(policy: &Policy, agent: &Arc<Agent>) -> Self {
        let generated = policy
            .routine
            .iter()
            .filter(|rule| rule.generated && rule.is_about(Act::Delete) && is_of_place(rule));
        Self {
            agent: agent.clone(),
            generated: generated.cloned().collect(),
            data: policy.data.clone(),
            secret: policy.secret.iter().filter(|rule| !rule.keep).cloned().collect(),
            keeps: policy.keep != Some(false),
        }
    }

    pub(super) fn is_generated(&self, path: &[u8], workspace: Option<&Name>) -> bool {
        self.covers(&self.generated, path, workspace)
    }

    pub(super) fn is_data(&self, path: &[u8], workspace: Option<&Name>) -> bool {
        self.covers(&self.data, path, workspace)
    }

    /// Whether it is a secret outside those workspaces. One that takes in the home does not count.
    pub(super) fn is_secret(&self, path: &[u8], workspaces: &[Name]) -> bool {
        let is_its_project = |workspace: &Name| {
            path::is_within(workspace, path)
                && !path::is_within(workspace, &self.agent.home)
                && !self.covers(&self.secret, workspace, None)
        };
        self.covers(&self.secret, path, None) && !workspaces.iter().any(is_its_project)
    }

    fn covers(&self, rules: &[Arc<Rule>], path: &[u8], workspace: Option<&Name>) -> bool {
        let scope = Scope { agent: &self.agent, workspace, cwd: None };
        rules.iter().any(|rule| rule.covers([path], &scope))
    }
}
