//! The facts that an effect can wait for, and how long it waits for each.
//!
//! To add one: give it a variant here, ask for it in the step that needs it (`attribute::missing_fact`
//! or `missing_fact` in `decide::step`), and release what waits for it in `pipeline` when its record comes.

use crate::{
    name::Name,
    record::{CallNumber, SECOND, Time},
};

#[derive(Clone, PartialEq, Eq, Hash, strum::EnumDiscriminants)]
#[strum_discriminants(name(FactKind))]
pub enum Fact {
    /// The result and the first bytes of the connection that began at this time.
    Connection(Time),
    /// An agent reports in: the process may be one that is starting up.
    AgentReport { is_first: bool },
    /// This process makes anew the file that it removed.
    Rewrite(u32, Name),
    /// This new file is renamed onto a named path, or removed.
    Replacement(Name),
    /// The agent tells that a model allowed this call.
    Review(CallNumber),
    /// The survey says what became of the file that the effect with this number changed.
    Fate(u64),
    /// The command that cannot be undone, by the number of its image, acts on the conversation's own.
    OwnSubject(u64),
}

/// Each queue has its own cap, so that a flood in one cuts no wait short in another.
#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    Connections,
    StartUps,
    Fates,
    Rulings,
}

impl Queue {
    /// In the order that an effect passes them.
    pub const ALL: [Self; 4] = [Self::Connections, Self::StartUps, Self::Fates, Self::Rulings];

    pub fn cap(self) -> usize {
        match self {
            Self::Connections => 1024,
            Self::StartUps | Self::Fates => 50_000,
            Self::Rulings => 20_000,
        }
    }
}

impl Fact {
    /// How long after the effect the judge goes on without the fact.
    pub fn patience(&self) -> Time {
        match self {
            Self::Connection(_) | Self::Rewrite(..) => 2 * SECOND,
            // Some agents report in only at the first message that they are given.
            Self::AgentReport { is_first: true } => 3600 * SECOND,
            Self::AgentReport { is_first: false } => 60 * SECOND,
            Self::OwnSubject(_) => 10 * SECOND,
            Self::Replacement(_) | Self::Fate(_) => 30 * SECOND,
            Self::Review(_) => 120 * SECOND,
        }
    }

    pub fn queue(&self) -> Queue {
        match self {
            Self::Connection(_) => Queue::Connections,
            Self::AgentReport { .. } => Queue::StartUps,
            Self::Fate(_) => Queue::Fates,
            Self::Rewrite(..) | Self::Replacement(_) | Self::Review(_) | Self::OwnSubject(_) => {
                Queue::Rulings
            }
        }
    }
}

/// A step's request for a fact.
pub struct Wait {
    pub fact: Fact,
    /// The process after whose exit the fact can no longer come.
    pub pid: u32,
}

/// The kinds of fact that one effect has waited for, and those that turned out to hold.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    awaited: u32,
    known: u32,
}

impl Facts {
    pub fn was_awaited(self, kind: FactKind) -> bool {
        self.awaited & bit(kind) != 0
    }

    pub fn holds(self, kind: FactKind) -> bool {
        self.known & bit(kind) != 0
    }

    pub fn note_awaited(&mut self, kind: FactKind) {
        self.awaited |= bit(kind);
    }

    pub fn confirm(&mut self, kind: FactKind) {
        self.known |= bit(kind);
    }
}

fn bit(kind: FactKind) -> u32 {
    1 << kind as u32
}
