//! The line on which a person types a search or a note.

use observer_core::record::Triage;
use ratatui::crossterm::event::KeyCode;

/// Its name is that of the command which does it.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Deed {
    Resolve,
    Accept,
    Restore,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Typing,
    Confirmed,
    Cancelled,
}

#[derive(Clone, PartialEq)]
pub struct Prompt {
    /// `None` for a search.
    pub deed: Option<Deed>,
    pub text: String,
    pub stage: Stage,
}

impl Prompt {
    pub fn opened_by(key: KeyCode) -> Option<Self> {
        let deed = match key.as_char()? {
            '/' => None,
            'r' => Some(Deed::Resolve),
            'a' => Some(Deed::Accept),
            'u' => Some(Deed::Restore),
            _ => return None,
        };
        Some(Self { deed, text: String::new(), stage: Stage::Typing })
    }

    pub fn after(mut self, key: KeyCode) -> Self {
        let has_room = self.deed != Some(Deed::Restore) && self.text.len() + 4 <= Triage::MAX_NOTE;
        match key {
            KeyCode::Enter => self.stage = Stage::Confirmed,
            KeyCode::Esc => self.stage = Stage::Cancelled,
            KeyCode::Backspace => drop(self.text.pop()),
            KeyCode::Char(typed) if has_room => self.text.push(typed),
            _ => {}
        }
        self
    }
}
