//! What a line of the outline stands for.

use std::sync::Arc;

use super::session::Owner;

#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Session,
    /// Stands for the calls and findings that the report let go of.
    Dropped,
    Group(Owner),
    Finding(u32),
    /// Stands for the effects that a group let go of.
    DroppedEffects(Owner),
    Effect(Owner, u64),
    Gap(usize),
}

/// Names a line, wherever it moves to.
#[derive(Clone, PartialEq)]
pub struct Key {
    pub session: Arc<str>,
    pub item: Item,
}
