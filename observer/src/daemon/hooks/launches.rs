//! Checks that an agent starts its commands as its launchers in the policy say. If it did not, all
//! that a command does would pass for the work of no call.
//!
//! A process that looks like an open call's command is only a suspect: another hook may be handed
//! the same text. Records wait until the call is launched properly, or is known to have run without.

use bstr::ByteSlice;
use hashbrown::HashSet;
use observer_core::{
    judge::{Launchers, unquote},
    path,
    record::{
        Action, Body, CallNumber, Doubt, Effect, Exec, Mark, Record, SECOND, Time, Unsupported,
    },
};

const MAX_WAITING: usize = 64;
const MAX_CHILDREN: usize = 1024;
/// How long records wait on a suspect.
const PATIENCE: Time = 10 * SECOND;

/// One agent's.
#[derive(Default)]
pub struct Launches {
    waiting: Vec<Waiting>,
    /// The children that it has forked while a call was waiting, and that still run.
    children: HashSet<u32>,
    /// The branches of those that were helpers.
    helpers: HashSet<Mark>,
    has_launched: bool,
    /// From when its commands went unrecognised, until that is reported.
    failed_since: Option<Time>,
}

/// An open call whose command has not been launched.
struct Waiting {
    call: CallNumber,
    text: Vec<u8>,
    suspected_since: Option<Time>,
    /// A child of the agent that has the whole text in its arguments, and when it began.
    carrier: Option<(u32, Time)>,
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| b" \t\n;&|()".contains(byte)).filter(|word| !word.is_empty())
}

impl Launches {
    pub fn note(&mut self, Record(time, body): &Record, launchers: Launchers) {
        let agent = launchers.agent.pid;
        match body {
            Body::Call(call) if call.agent == agent && call.thread.is_none() => {
                let Some(command) = &call.command else { return };
                let text = unquote(command).trim().into();
                self.waiting.drain(..(self.waiting.len() + 1).saturating_sub(MAX_WAITING));
                let call = call.number;
                self.waiting.push(Waiting { call, text, suspected_since: None, carrier: None });
            }
            _ if self.waiting.is_empty() => {
                self.children.clear();
                self.helpers.clear();
            }
            Body::Fork { child, parent } if *parent == agent => {
                self.children.extend((self.children.len() < MAX_CHILDREN).then_some(child.pid));
            }
            Body::Exit { pid } => _ = self.children.remove(pid),
            Body::Effect(effect) if effect.actor.mark.is_some_and(|mark| mark.agent == agent) => {
                if let (Action::Exec(exec), 0) = (&effect.action, effect.errno) {
                    self.note_exec(effect, exec, *time, launchers);
                }
            }
            Body::End { call, ran } => {
                let ended = self.waiting.extract_if(.., |waiting| waiting.call == *call).last();
                let since = ended.and_then(|ended| ended.suspected_since).filter(|_| *ran);
                self.failed_since = self.failed_since.or(since);
            }
            _ => {}
        }
    }

    fn note_exec(&mut self, effect: &Effect, exec: &Exec, time: Time, launchers: Launchers) {
        let pid = effect.actor.pid;
        let is_child = self.children.contains(&pid);
        if is_child && (exec.call_id.is_some() || !launchers.commands_in(exec).is_empty()) {
            self.has_launched = true;
            return self.waiting.clear();
        }
        let mark = effect.actor.mark;
        if (self.has_launched && !is_child) || mark.is_some_and(|own| self.helpers.contains(&own)) {
            return;
        }
        let line = exec.command_line();
        if is_child && launchers.policy.helper_for(&launchers.agent.name, &line).is_some() {
            return self.helpers.extend(mark.filter(|_| self.helpers.len() < MAX_CHILDREN));
        }
        let line = unquote(&line);
        let program = exec.argv.first().map(|word| path::file_name(word));
        for waiting in &mut self.waiting {
            let carries = is_child
                && line.contains_str(&waiting.text)
                && words(&line).any(|word| Some(word) == words(&waiting.text).next());
            // An agent that has never used a launcher may pass its commands on in some other way.
            let first_line = waiting.text.lines().next().unwrap_or_default();
            let is_named = !self.has_launched
                && words(first_line).any(|word| Some(path::file_name(word)) == program);
            if carries || is_named {
                waiting.suspected_since.get_or_insert(time);
            }
            if carries {
                waiting.carrier = Some((pid, time));
            }
        }
    }

    /// Records from this moment on wait.
    pub fn unsure_since(&self, now: Time) -> Option<Time> {
        let suspicions = self.waiting.iter().filter_map(|waiting| waiting.suspected_since);
        suspicions.filter(|since| now < since + PATIENCE).chain(self.failed_since).min()
    }

    /// The failure, once, and the moment from which it holds.
    pub fn take_failure(&mut self, agent: u32, now: Time) -> Option<(Unsupported, Time)> {
        // No hook runs this long on a command's text, and the end of a long command may never be told.
        let has_lasted = |waiting: &mut Waiting| {
            waiting.carrier.is_some_and(|(pid, began)| {
                self.children.contains(&pid) && now >= began + PATIENCE - SECOND
            })
        };
        let lasting = self.waiting.extract_if(.., has_lasted).filter_map(|one| one.suspected_since);
        let since = lasting.chain(self.failed_since.take()).min()?;
        let detail = "it started a call's command in a way that no launcher in the policy knows";
        Some((Unsupported { agent, doubt: Doubt::Calls, call: None, detail: detail.into() }, since))
    }
}
