//! Each conversation's mode, and what a mode forbids.

use hashbrown::HashMap;

use super::{
    case::{Case, Part},
    index::Table,
    lineage::Standing,
    verdict::{Reason, Ruling},
};
use crate::{
    policy::{Act, Severity},
    record::{Action, Address, Mode, ModeChange},
};

const MAX_CONVERSATIONS: usize = 64 * 1024;

#[derive(Default)]
pub struct Modes(HashMap<String, Mode>);

impl Modes {
    /// A conversation that no guard speaks for is writable.
    pub fn of(&self, conversation: &str) -> Mode {
        self.0.get(conversation).copied().unwrap_or_default()
    }

    /// Returns the mode that it had been given before, if any.
    pub fn set(&mut self, change: &ModeChange) -> Option<Mode> {
        self.0.insert(change.conversation.clone(), change.mode)
    }

    /// True if they had to be forgotten.
    pub fn forget_excess(&mut self) -> bool {
        let is_crowded = self.0.len() >= MAX_CONVERSATIONS;
        if is_crowded {
            self.0.clear();
        }
        is_crowded
    }
}

impl Case<'_> {
    pub fn breach_of_mode(&self, part: &Part) -> Option<Ruling> {
        let mode = if part.act == Act::Connect {
            self.breaks_offline(part).then_some(Mode::Offline)
        } else {
            self.broken_mode(part)
        };
        mode.map(|mode| Ruling {
            mode: Some(mode),
            ..Ruling::flagged(Reason::Mode, Severity::High)
        })
    }

    pub fn breaks_offline(&self, part: &Part) -> bool {
        self.policy.is_offline()
            && matches!(self.effect.action, Action::Connect(Address::Inet(_) | Address::Unreadable))
            && !self.is_permitted(Mode::Offline, part)
    }

    fn broken_mode(&self, part: &Part) -> Option<Mode> {
        let mode = self.modes.of(&self.call()?.record().conversation);
        // The shell that carries the text is not one of its programs, and a temporary file is
        // judged by the name that it is renamed to.
        let is_means = self.is_stand_in
            || (part.act == Act::Exec
                && matches!(self.process.standing, Standing::Shell | Standing::Fresh));
        (mode != Mode::Writable && !is_means && !self.is_permitted(mode, part)).then_some(mode)
    }

    fn is_permitted(&self, mode: Mode, part: &Part) -> bool {
        self.first_rule_that(|rule| rule.modes.contains(&mode), Table::Permitted, part).is_some()
    }
}
