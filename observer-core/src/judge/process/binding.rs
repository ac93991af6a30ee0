//! Which call an agent's child runs, where the thread that forked it does not tell.

use std::{cell::OnceCell, rc::Rc, sync::Arc};

use bstr::ByteSlice;

use crate::{
    judge::{
        memory::{Calls, Owner, TrackedCall},
        text::unquote,
    },
    policy::{Expression, Launcher, Policy},
    record::{Agent, Exec, Mark, Outcome, Time},
};

/// How one agent starts its calls' commands.
#[derive(Clone, Copy)]
pub struct Launchers<'a> {
    pub policy: &'a Policy,
    pub agent: &'a Agent,
}

impl Launchers<'_> {
    fn all(&self) -> impl Iterator<Item = &Arc<Launcher>> {
        self.policy.launcher.iter().filter(|launcher| launcher.agent == self.agent.name)
    }

    pub fn is_setup(&self, exec: &Exec) -> bool {
        let mut shapes = self.all().filter_map(|launcher| launcher.setup_argv.as_ref());
        shapes.any(|setup| setup.0.is_match(&exec.command_line()))
    }

    /// The word that the agent's executable stands for here, and where that word's arguments begin.
    pub fn alias(&self, exec: &Exec) -> Option<(&str, usize)> {
        let code = self.agent.places.get("agent_code")?;
        let is_run_as = |start: &[String]| {
            let given = exec.argv.iter().take(start.len()).map(|word| &**word);
            given.eq(start.iter().map(String::as_bytes)) && code.contains(&exec.file.path)
        };
        let mut all = self.all().flat_map(|launcher| &launcher.aliases);
        all.find(|(_, start)| is_run_as(start)).map(|(word, start)| (&**word, start.len()))
    }

    /// What the command text, unquoted, could be. Empty unless the exec has a launcher's shape.
    pub fn commands_in(&self, exec: &Exec) -> Vec<Vec<u8>> {
        let line = OnceCell::new();
        let command = |argv: &Expression| {
            let line = line.get_or_init(|| unquote(&exec.command_line()));
            Some(argv.0.captures(line)?.name("command")?.as_bytes().trim().into())
        };
        self.all().filter_map(|launcher| launcher.argv.as_ref()).filter_map(command).collect()
    }

    /// `None` if nothing shows that the child runs a call. One that looks like a helper needs proof.
    pub fn owner(
        &self,
        calls: &Calls,
        mark: Mark,
        exec: &Exec,
        is_like_helper: bool,
    ) -> Option<Owner> {
        let open = || calls.unthreaded_at(mark);
        if self.all().next().is_none() {
            return only(open().filter(|call| !is_like_helper && call.text.is_carried_by(exec)));
        }
        if exec.call_id.is_some() {
            let named = only(open().filter(|call| call.record().agent_call_id == exec.call_id));
            return named.or(Some(Owner::Unreported));
        }
        let commands = self.commands_in(exec);
        let first = commands.first()?;
        let is_waiting = |call: &&Rc<TrackedCall>| !call.is_launched.get();
        let same =
            || open().filter(|call| commands.iter().any(|text| text == call.text.unquoted()));
        // Another hook may have put its own words around the command. No prompt is then for this text.
        let is_within = |call: &&Rc<TrackedCall>| {
            call.decision.borrow().outcome != Outcome::Pending
                && has_words(first, call.text.unquoted())
        };
        only(same().filter(is_waiting)).or_else(|| only(same())).or_else(|| {
            let within = || only(open().filter(is_waiting).filter(is_within));
            (!is_like_helper).then(|| within().unwrap_or(Owner::Unreported))
        })
    }

    /// The call whose command a shell that nothing owns is about to run, whoever started that shell.
    pub fn owner_by_text(&self, calls: &Calls, agent: u32, exec: &Exec) -> Option<Owner> {
        if self.all().next().is_some() {
            return None;
        }
        let script = unquote(exec.argv.last()?);
        let waiting = calls.open_at(agent, Time::MAX).filter(|call| !call.is_launched.get());
        only(waiting.filter(|call| has_words(&script, call.text.unquoted())))
    }
}

fn has_words(text: &[u8], words: &[u8]) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| b" \t\n;&|()".contains(byte));
    !words.is_empty()
        && text
            .find_iter(words)
            .any(|at| is_edge(text[..at].last()) && is_edge(text.get(at + words.len())))
}

fn only<'a>(mut calls: impl Iterator<Item = &'a Rc<TrackedCall>>) -> Option<Owner> {
    let call = calls.next()?.clone();
    Some(if calls.next().is_some() { Owner::Unknown } else { Owner::Call(call) })
}
