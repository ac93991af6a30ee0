//! Bounds and masks the short texts that agents send.

use observer_core::{
    name::Name,
    record::{Decision, Outcome},
    secrets::Masker,
};

pub const MAX_LABEL: usize = 256;

pub fn label(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LABEL)].into()
}

/// An agent's free text may quote a command.
pub fn masked_label(text: &str, masker: &Masker) -> String {
    let mut text = Name::from(&text[..text.floor_char_boundary(16 * MAX_LABEL)]);
    masker.mask(&mut text);
    label(&String::from_utf8_lossy(&text))
}

pub fn tidied(decision: &Decision, masker: &Masker) -> Decision {
    Decision {
        detail: decision.detail.as_deref().map(|detail| masked_label(detail, masker)),
        if_run: decision
            .if_run
            .filter(|_| matches!(decision.outcome, Outcome::Pending | Outcome::Unknown)),
        ..*decision
    }
}
