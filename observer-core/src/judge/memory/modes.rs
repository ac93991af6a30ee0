//! Each conversation's mode.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::record::{Mode, ModeChange};

const MAX_CONVERSATIONS: usize = 64 * 1024;

#[derive(Default)]
pub struct Modes(HashMap<String, Mode>);

impl Modes {
    /// A conversation that no guard speaks for is writable.
    pub fn of(&self, conversation: &str) -> Mode {
        self.0.get(conversation).copied().unwrap_or_default()
    }

    /// Returns the mode that the conversation had been given before, if any.
    pub fn set(&mut self, change: &ModeChange) -> Option<Mode> {
        self.0.insert(change.conversation.clone(), change.mode)
    }

    /// Returns whether the modes had to be forgotten.
    pub fn forget_excess(&mut self) -> bool {
        let is_crowded = self.0.len() >= MAX_CONVERSATIONS;
        if is_crowded {
            self.0.clear();
        }
        is_crowded
    }

    /// Every conversation's mode, those that forbid something last.
    pub fn all(&self) -> Vec<Arc<ModeChange>> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(conversation, mode)| (**mode != Mode::Writable, *conversation));
        let change = |(conversation, mode): (&String, &Mode)| {
            Arc::new(ModeChange { conversation: conversation.clone(), mode: *mode, detail: None })
        };
        all.into_iter().map(change).collect()
    }
}
