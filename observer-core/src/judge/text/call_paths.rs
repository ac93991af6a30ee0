//! A call's workspaces, and the symbolic links on the way to the paths in its text.

use std::sync::Arc;

use crate::{
    name::Name,
    path,
    policy::{Policy, Scope},
    record::{Agent, Call},
};

pub struct CallPaths {
    pub call: Arc<Call>,
    pub agent: Arc<Agent>,
    policy: Arc<Policy>,
    /// Each real folder that the text enters, with its workspace. The call's own comes first.
    folders: Vec<(Name, Option<Name>)>,
}

impl CallPaths {
    pub fn new(call: Arc<Call>, agent: Arc<Agent>, policy: Arc<Policy>, entered: &[Name]) -> Self {
        let cwd = call.cwd.clone();
        let mut paths = Self { call, agent, policy, folders: Vec::new() };
        for folder in std::iter::once(&cwd).chain(entered) {
            if let Some(real) = paths.follow(folder)
                && !paths.folders.iter().any(|(known, _)| *known == real)
            {
                let workspace = paths.workspace_holding(&real);
                paths.folders.push((real, workspace));
            }
        }
        paths
    }

    pub fn workspace_holding(&self, folder: &Name) -> Option<Name> {
        let repositories =
            self.call.repositories.iter().filter(|root| path::is_within(root, folder));
        let repository = repositories.max_by_key(|root| root.len());
        let itself = Some(folder).filter(|folder| !self.call.elsewhere.contains(folder));
        repository.into_iter().chain(itself).find(|folder| self.can_be_workspace(folder)).cloned()
    }

    fn can_be_workspace(&self, folder: &Name) -> bool {
        let scope = Scope::of(&self.agent);
        let mut system = self.policy.system.iter();
        let mut shared = scope.place("home").iter().chain(scope.place("temp"));
        folder.len() > 1
            && !shared.any(|place| path::is_within(folder, place))
            && !system.any(|rule| {
                let is_above = rule
                    .paths
                    .iter()
                    .flat_map(|pattern| pattern.stems(&scope))
                    .any(|stem| path::is_within(folder, &stem));
                is_above
                    || (rule.paths.iter().any(|pattern| pattern.matches(folder, &scope))
                        && !rule.except.iter().any(|pattern| pattern.matches(folder, &scope)))
            })
    }

    /// The workspace of a process that the call's shell starts in `cwd`.
    pub fn workspace_at(&self, cwd: &[u8]) -> Option<&Name> {
        let entered = self.folders.iter().find(|(folder, _)| **folder == *cwd);
        entered.or(self.folders.first())?.1.as_ref()
    }

    pub fn own_workspace(&self) -> Option<&Name> {
        self.folders.first()?.1.as_ref()
    }

    pub fn workspace_around(&self, path: &[u8]) -> Option<&Name> {
        self.workspaces().find(|workspace| path::is_within(workspace, path))
    }

    pub fn workspaces(&self) -> impl Iterator<Item = &Name> {
        self.folders.iter().filter_map(|(_, workspace)| workspace.as_ref())
    }

    /// The real path, or `None` if a link leads it out of a workspace: the approver did not see that.
    pub fn follow(&self, path: &Name) -> Option<Name> {
        self.resolve(path, |link, target| {
            self.workspace_around(link).is_none() || self.workspace_around(target).is_some()
        })
    }

    /// The real path, wherever that is.
    pub fn reach(&self, path: &Name) -> Option<Name> {
        self.resolve(path, |_, _| true)
    }

    fn resolve(&self, path: &Name, may_follow: impl Fn(&[u8], &[u8]) -> bool) -> Option<Name> {
        if self.call.links.is_empty() {
            return Some(path.clone());
        }
        let mut real = Vec::new();
        for component in path::components(path) {
            path::push(&mut real, component);
            if let Some(target) = self.call.links.get(&*real) {
                if !may_follow(&real, target) {
                    return None;
                }
                real = target.strip_suffix(b"/").unwrap_or(target).to_vec();
            }
        }
        Some(path::finish(real))
    }

    /// What a path in the text stands for: the name itself and, if it is a link, where it leads.
    pub fn meanings(&self, path: &Name) -> impl Iterator<Item = Name> + use<> {
        let folder = path::parent(path).and_then(|folder| self.follow(&folder.into()));
        let entry = folder.map(|folder| path::join(&folder, path::file_name(path)));
        let target = self.follow(path).filter(|target| Some(target) != entry.as_ref());
        entry.into_iter().chain(target)
    }
}
