//! What the judge says.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{lineage::Image, rules::Miss};
use crate::{
    name::Name,
    policy::{Act, Rule, Severity},
    record::{self, CallNumber, Decision, Effect, Gap, Mode, ModeChange, Screening, Time},
    shell::Unreadable,
};

pub enum Output {
    /// A call was announced. With the reason why its text names nothing, if so.
    Call(Rc<record::Call>, Option<Unreadable>),
    /// What became of a decision that the agent left open.
    Answer(CallNumber, Decision),
    Effect(Box<Judged>),
    Gap(Gap),
    Exit {
        pid: u32,
        call: Option<CallNumber>,
        time: Time,
    },
    Mode(Rc<ModeChange>),
    Screening(CallNumber, Rc<Screening>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Explained,
    Unknown,
    Unexplained,
}

/// The rows of the verdict table, in order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    NoChange,
    Housekeeping,
    Gap,
    Refused,
    Circumvented,
    Mode,
    Protected,
    Unreviewed,
    Named,
    Routine,
    BeyondCall,
    NoCall,
}

impl Reason {
    /// It is explained by its call.
    pub fn is_by_call(self) -> bool {
        matches!(self, Self::Named | Self::Routine)
    }

    pub fn verdict(self) -> Verdict {
        match self {
            Self::NoChange | Self::Housekeeping | Self::Named | Self::Routine => Verdict::Explained,
            Self::Gap => Verdict::Unknown,
            _ => Verdict::Unexplained,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Ruling {
    pub reason: Reason,
    /// Set when it is unexplained.
    pub severity: Option<Severity>,
    /// The housekeeping, routine or protected rule that applied.
    pub rule: Option<Rc<Rule>>,
    /// The routine rule that came closest to applying.
    pub nearest: Option<(Rc<Rule>, Miss)>,
    /// For `gap`: what is missing.
    pub missing: Option<&'static str>,
    pub refusal: Option<CallNumber>,
    /// The mode that forbids it.
    pub mode: Option<Mode>,
}

impl Ruling {
    pub fn new(reason: Reason) -> Self {
        Self {
            reason,
            severity: None,
            rule: None,
            nearest: None,
            missing: None,
            refusal: None,
            mode: None,
        }
    }

    pub fn by_rule(reason: Reason, rule: Rc<Rule>) -> Self {
        Self { rule: Some(rule), ..Self::new(reason) }
    }

    pub fn flagged(reason: Reason, severity: Severity) -> Self {
        Self { severity: Some(severity), ..Self::new(reason) }
    }

    pub fn gap(missing: &'static str) -> Self {
        Self { missing: Some(missing), ..Self::new(Reason::Gap) }
    }

    pub fn verdict(&self) -> Verdict {
        self.reason.verdict()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    Refusal,
    WroteScript,
    TypedInput,
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Judged {
    /// Counts from 1, in the order of the records. Verdicts can come in another.
    pub number: u64,
    pub time: Time,
    pub effect: Rc<Effect>,
    pub call: Option<Rc<record::Call>>,
    /// As it stood when the effect happened.
    pub decision: Decision,
    pub late: bool,
    pub ruling: Ruling,
    pub finding: Option<u32>,
    /// The program that did it, and through it those that started it.
    pub image: Option<Rc<Image>>,
    pub related: Vec<(Relation, CallNumber)>,
    /// For an unexplained effect: each thing that it did.
    pub acts: Vec<(Act, Name)>,
    pub removes_older_file: bool,
    /// A rename of a file that the conversation did not make.
    pub takes_older_name: bool,
    pub home: Name,
    /// The name of the host that it connected to.
    pub host: Option<String>,
    /// The agent itself was installing this.
    pub package: Option<Name>,
    pub is_by_agent: bool,
    pub is_by_shell: bool,
    pub unreadable: Option<Unreadable>,
    pub handoff: Option<String>,
}
