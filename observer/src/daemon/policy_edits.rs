//! Brings a person's edit of a policy file to the sessions that are open.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use hashbrown::HashMap;
use observer_core::{
    policy::{Policy, PolicyFile},
    record::{Agent, Body, Cause},
};
use tokio::{
    task::{spawn_blocking, spawn_local},
    time::{Instant, sleep, timeout_at},
};

use super::{
    facts,
    handle::Daemon,
    policies::{ChosenPolicy, SessionPolicy, UserLayer},
    policy_files::FileKey,
    session::Session,
    writer::Task,
};
use crate::{
    sensor::Tree,
    survey::{Helper, PolicyState},
    system::policy_file,
};

/// An editor writes a file in several steps. It is taken once it has stood still for this long.
const SETTLING: Duration = Duration::from_millis(50);
const MAX_LOOKS: usize = 8;
const WRITERS_PATIENCE: Duration = Duration::from_millis(300);

fn key_of(session: &Session) -> Option<FileKey> {
    Some(FileKey { user: Some(session.user()), path: session.policy.path()?.clone() })
}

/// With no helper it is the daemon's own file.
async fn look(key: &FileKey, helper: Option<&Arc<Helper>>) -> Result<PolicyState> {
    let (path, helper) = (key.path.clone(), helper.cloned());
    spawn_blocking(move || {
        helper.map_or_else(|| Ok(PolicyState::of(&path)), |own| own.policy(&path))
    })
    .await?
}

impl Daemon {
    /// The policy for a session of `user` that is about to begin. `given` is what their own command
    /// has read at `path`.
    pub(super) async fn policy_for(
        &self,
        user: u32,
        path: Option<PathBuf>,
        given: Option<PolicyFile>,
        helper: &Arc<Helper>,
    ) -> Result<ChosenPolicy> {
        self.follow_shared_file().await;
        let mut content = Ok(None);
        if let Some(path) = path.clone() {
            let key = FileKey { user: Some(user), path };
            let looked = self.follow(&key, Some(helper)).await;
            let files = &self.sessions().policy_files;
            content = match given {
                Some(given) if !files.is_tampered(&key) => Ok(Some(Arc::new(given))),
                _ => looked.and_then(|()| files.trusted(&key).map_err(|cause| anyhow!(cause))),
            };
        }
        let base = self.sessions().policy.clone();
        // A mistake in the user's file must not leave their agent unwatched.
        let choose = move || {
            let own = content.and_then(|file| base.under(UserLayer { path: path.clone(), file }));
            match own {
                Ok(own) => Ok((own, None)),
                Err(mistake) => Ok((base.under(UserLayer { path, file: None })?, Some(mistake))),
            }
        };
        spawn_blocking(choose).await?
    }

    /// Looks at every file in use, each on its own, so that no user waits for another's.
    pub(super) fn look_for_edits(&self) {
        let mut files = self.files_in_use(|_| true);
        let mut sessions = self.sessions();
        sessions.policy_files.retain(|key| key.user.is_none() || files.contains_key(key));
        files.extend(sessions.shared_file.clone().map(|key| (key, None)));
        for (key, helper) in files {
            if sessions.policy_files.entry(&key).turn.try_lock().is_ok() {
                let daemon = self.clone();
                // A look that fails is made again in a moment.
                spawn_local(async move { daemon.follow(&key, helper.as_ref()).await.ok() });
            }
        }
    }

    /// Has the entry hold at once in all of that user's open sessions, whichever file it went to.
    pub(super) async fn apply_accepted(&self, user: u32, entry: &str) -> Result<()> {
        let is_theirs = |session: &Session| session.user() == user;
        for (key, helper) in self.files_in_use(is_theirs) {
            self.follow(&key, helper.as_ref()).await.ok();
        }
        let accepted: Policy = toml::from_str(entry)?;
        let lacks = |own: &Policy| accepted.ids().any(|id| own.ids().all(|own| own != id));
        for tree in self.trees(|session| is_theirs(session) && lacks(&session.policy.rules)) {
            let entry = entry.to_owned();
            let add = move |_: &SessionPolicy, own: SessionPolicy| {
                let rules = Policy::clone(&own.rules).with("the accepted entry", &entry)?;
                Ok(SessionPolicy { layer: own.layer, ..SessionPolicy::new(rules)? })
            };
            // It may refer to something that this session's file does not have.
            if let Err(error) = self.change_policy(tree, add).await {
                log::warn!("an open session cannot take the accepted entry: {error:#}");
            }
        }
        Ok(())
    }

    fn trees(&self, is_wanted: impl Fn(&Session) -> bool) -> Vec<Tree> {
        let sessions = self.sessions();
        sessions.open.iter().filter(|(_, own)| is_wanted(own)).map(|(tree, _)| *tree).collect()
    }

    fn files_in_use(
        &self,
        is_wanted: impl Fn(&Session) -> bool,
    ) -> HashMap<FileKey, Option<Arc<Helper>>> {
        let sessions = self.sessions();
        let wanted = sessions.open.values().filter(|session| is_wanted(session));
        wanted.filter_map(|own| Some((key_of(own)?, Some(own.helper()?)))).collect()
    }

    async fn follow_shared_file(&self) {
        let key = self.sessions().shared_file.clone();
        if let Some(key) = key {
            self.follow(&key, None).await.ok();
        }
    }

    /// Looks at the file, and applies an edit.
    async fn follow(&self, key: &FileKey, helper: Option<&Arc<Helper>>) -> Result<()> {
        let turn = self.sessions().policy_files.entry(key).turn.clone();
        let _turn = turn.lock().await;
        let ended = self.sessions().policy_files.ended_touches(key);
        let mut state = look(key, helper).await?;
        if self.sessions().policy_files.has_changed(key, &state) {
            for _ in 0..MAX_LOOKS {
                sleep(SETTLING).await;
                let before = std::mem::replace(&mut state, look(key, helper).await?);
                if before.stamp == state.stamp {
                    break;
                }
            }
            self.wait_for_writers().await?;
        }
        if self.sessions().policy_files.note(key, state, ended) {
            self.apply_edit(key).await;
        }
        Ok(())
    }

    /// Only then is it known whether a watched process made the edit.
    async fn wait_for_writers(&self) -> Result<()> {
        self.sessions().catch_up();
        let asked: Vec<_> =
            self.sessions().open.values_mut().map(|own| own.ask(Task::Reach)).collect();
        let deadline = Instant::now() + WRITERS_PATIENCE;
        for answer in asked {
            timeout_at(deadline, answer).await.context("it is not known yet who changed it")?.ok();
        }
        Ok(())
    }

    async fn apply_edit(&self, key: &FileKey) {
        let content = self.sessions().policy_files.trusted(key);
        if key.user.is_none() {
            let built_in = self.sessions().built_in.clone();
            let make = move || {
                let file = content.map_err(|cause| anyhow!(cause))?;
                SessionPolicy::new(Policy::clone(&built_in).under(file.as_deref())?)
            };
            let base = spawn_blocking(make).await.unwrap_or_else(|error| Err(error.into()));
            match base {
                Ok(base) => self.sessions().policy = base,
                Err(mistake) => return self.tell_of_mistake(&self.trees(|_| true), &mistake),
            }
            let remake = |base: &SessionPolicy, own: SessionPolicy| match own.layer.clone() {
                Some(layer) => base.under(layer),
                None => Ok(own),
            };
            return self.change_policies(self.trees(|_| true), remake).await;
        }
        let trees = self.trees(|session| key_of(session).as_ref() == Some(key));
        let path = Some(key.path.clone());
        let remake = move |base: &SessionPolicy, _| {
            let file = content.clone().map_err(|cause| anyhow!(cause))?;
            base.under(UserLayer { path: path.clone(), file })
        };
        self.change_policies(trees, remake).await;
    }

    async fn change_policies(
        &self,
        trees: Vec<Tree>,
        remake: impl Fn(&SessionPolicy, SessionPolicy) -> Result<SessionPolicy> + Clone + Send + 'static,
    ) {
        for tree in trees {
            if let Err(mistake) = self.change_policy(tree, remake.clone()).await {
                self.tell_of_mistake(&[tree], &mistake);
            }
        }
    }

    fn tell_of_mistake(&self, trees: &[Tree], mistake: &anyhow::Error) {
        let detail = format!("an edit of the policy was not applied: {mistake:#}");
        for tree in trees {
            self.sessions().session(*tree).map(|own| own.add_gap(Cause::BadPolicy, &detail)).ok();
        }
    }

    /// `remake` is given the daemon's policy and the session's.
    async fn change_policy(
        &self,
        tree: Tree,
        remake: impl FnOnce(&SessionPolicy, SessionPolicy) -> Result<SessionPolicy> + Send + 'static,
    ) -> Result<()> {
        let (base, own, helper, mut agents) = {
            let sessions = self.sessions();
            let Some(session) = sessions.open.get(&tree) else { return Ok(()) };
            let agents: Vec<_> =
                session.roster.agents.values().map(|own| Agent::clone(own)).collect();
            (sessions.policy.clone(), session.policy.clone(), session.helper(), agents)
        };
        let work = move || {
            let policy = remake(&base, own)?;
            // The new rules may name places that lie behind links.
            for (agent, helper) in agents.iter_mut().filter_map(|own| Some((own, helper.as_ref()?)))
            {
                facts::locate_places(agent, &policy.rules, helper)?;
            }
            anyhow::Ok((policy, agents))
        };
        let (policy, agents) = spawn_blocking(work).await??;
        let mut sessions = self.sessions();
        sessions.catch_up();
        let Ok(session) = sessions.session(tree) else { return Ok(()) };
        session.set_policy(policy);
        for Agent { pid, links, .. } in agents {
            if let Some(known) = session.roster.agents.get(&pid).filter(|own| own.links != links) {
                session.add_now(Body::Agent(Arc::new(Agent { links, ..Agent::clone(known) })));
            }
        }
        session.ask(Task::Save);
        Ok(())
    }

    /// A session that was taken up follows its file again, from how that stands now.
    pub(super) async fn follow_again(&self, tree: Tree, home: Option<PathBuf>) -> Result<()> {
        let Some(helper) = self.sessions().session(tree)?.helper() else { return Ok(()) };
        let start = self.sessions().session(tree)?.roster.start.clone();
        let named = start.policy_file.as_ref().map(|file| file.as_path().to_owned());
        let path = named.or(home.map(|home| policy_file::user_file(&home)));
        let (policy, _) = self.policy_for(start.user, path, None, &helper).await?;
        self.sessions().session(tree)?.policy.layer = policy.layer;
        Ok(())
    }
}
