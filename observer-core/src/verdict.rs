//! What the judge says.

use std::{borrow::Cow, iter, sync::Arc};

use crate::{
    name::Name,
    policy::{Policy, Rule},
    record::{
        self, Act, Action, Address, CallNumber, Decision, Effect, Exec, Gap, Growth, Keeping, Loss,
        Mode, ModeChange, ProgramFacts, RaisedBy, Reason, Relation, Screening, Severity, Stake,
        Time, Unreadable,
    },
};

/// What a session's records amount to. The judge says it, or a stored session says it again.
pub enum Output {
    /// In force from here on.
    Policy(Arc<Policy>),
    /// A call was announced. With the reason why its text names nothing, if so.
    Call(Arc<record::Call>, Option<Unreadable>),
    /// What became of a decision that the agent left open.
    Answer(CallNumber, Decision),
    Effect(Box<Judged>),
    Gap(Gap),
    Exit {
        pid: u32,
        call: Option<CallNumber>,
        time: Time,
    },
    Mode(Arc<ModeChange>),
    Screening(CallNumber, Arc<Screening>),
    /// Only a stored session has these two: a finding as it was then.
    Finding(Box<Raised>),
    Growth(Growth),
}

impl Output {
    pub fn unreadable_policy(error: &anyhow::Error) -> Self {
        let detail = format!("the session's policy cannot be read back: {error}");
        Self::Gap(Gap::new(record::Cause::BadPolicy, detail))
    }
}

pub struct Raised {
    pub growth: Growth,
    pub lead: Judged,
    pub samples: Vec<Judged>,
    pub related: Vec<(Relation, CallNumber)>,
    pub by: RaisedBy,
}

/// One exec, linked to the one that led to it.
#[derive(Debug)]
pub struct Image {
    /// Tells it from the others that its judge has seen.
    pub number: u64,
    pub effect: Arc<Effect>,
    pub program: ProgramFacts,
    /// It passes the call's text on, or runs it.
    pub is_carrier: bool,
    pub parent: Option<Arc<Image>>,
}

impl Image {
    pub fn exec(&self) -> Option<&Exec> {
        match &self.effect.action {
            Action::Exec(exec) => Some(exec),
            _ => None,
        }
    }

    pub fn pid(&self) -> u32 {
        self.effect.actor.pid
    }

    /// This image, then those above it, up to the agent's child.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |image| image.parent.as_deref())
    }

    /// The chain up to the call's own shell: what launched that tells a reader nothing.
    pub fn chain_in_call(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |image| image.parent.as_deref().filter(|_| !image.is_carrier))
    }
}

#[derive(Clone, Debug)]
pub struct Ruling {
    pub reason: Reason,
    /// Set when it is unexplained.
    pub severity: Option<Severity>,
    /// The housekeeping, routine or protected rule that applied.
    pub rule: Option<Arc<Rule>>,
    /// The routine rule that came closest to applying, and why it did not.
    pub nearest: Option<(Arc<Rule>, String)>,
    /// For `gap`: what is missing.
    pub missing: Option<Cow<'static, str>>,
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

    pub fn by_rule(reason: Reason, rule: Arc<Rule>) -> Self {
        Self { rule: Some(rule), ..Self::new(reason) }
    }

    pub fn flagged(reason: Reason, severity: Severity) -> Self {
        Self { severity: Some(severity), ..Self::new(reason) }
    }

    pub fn gap(missing: &'static str) -> Self {
        Self { missing: Some(missing.into()), ..Self::new(Reason::Gap) }
    }

    pub fn verdict(&self) -> record::Verdict {
        self.reason.verdict()
    }
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Judged {
    /// Counts from 1, in the order of the records. Verdicts can come in another.
    pub number: u64,
    pub time: Time,
    pub effect: Arc<Effect>,
    pub call: Option<Arc<record::Call>>,
    /// As it stood when the effect happened.
    pub decision: Decision,
    pub late: bool,
    pub ruling: Ruling,
    pub finding: Option<u32>,
    /// The program that did it, and through it those that started it.
    pub image: Option<Arc<Image>>,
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
    pub stake: Option<Stake>,
    pub loss: Option<Loss>,
    /// That of its call's own folder. A sentence gives paths from there.
    pub workspace: Option<Name>,
}

impl Judged {
    /// The script is more particular than the interpreter or the `rm` that it starts.
    pub fn culprit(&self) -> Option<&Image> {
        let chain = || self.image.iter().flat_map(|image| image.chain_in_call());
        let script = chain()
            .find(|image| image.exec().is_some_and(|exec| exec.file.path != image.program.path));
        script.or(chain().filter(|image| !image.program.is_shell).last()).or(chain().next())
    }

    /// Whether it is of no interest to a reader: plumbing, a cache, a temp file, a build's output.
    pub fn is_noise(&self) -> bool {
        let is_about_scratch = |rule: &Arc<Rule>| {
            rule.disposable
                || (rule.without_call && (rule.container_only || !rule.paths.is_empty()))
        };
        matches!(self.ruling.reason, Reason::NoChange | Reason::Housekeeping)
            || (self.ruling.reason == Reason::Routine
                && self.ruling.rule.as_ref().is_some_and(is_about_scratch))
    }

    /// What became of the copy, if the effect counts as a loss of its own.
    pub fn copy(&self) -> Option<Keeping> {
        self.loss.as_ref()?.copy
    }

    /// The finding that counts the effect among those that can be restored.
    pub fn promised_in(&self) -> Option<u32> {
        self.finding.filter(|_| self.copy() == Some(Keeping::Kept))
    }

    /// With no call, no program and nothing else known of it.
    pub fn new(number: u64, time: Time, effect: Arc<Effect>, ruling: Ruling) -> Self {
        Self {
            number,
            time,
            effect,
            call: None,
            decision: Decision::default(),
            late: false,
            ruling,
            finding: None,
            image: None,
            related: Vec::new(),
            acts: Vec::new(),
            removes_older_file: false,
            takes_older_name: false,
            home: Name::default(),
            host: None,
            package: None,
            is_by_agent: false,
            is_by_shell: false,
            unreadable: None,
            handoff: None,
            stake: None,
            loss: None,
            workspace: None,
        }
    }
}

/// The path or address of an effect.
pub fn target_of(judged: &Judged) -> Name {
    match &judged.effect.action {
        Action::Connect(address) if let Some(host) = &judged.host => {
            format!("{host} ({})", address.to_name()).as_str().into()
        }
        Action::Connect(address) => address.to_name(),
        Action::Listen(address) => Address::Inet(*address).to_name(),
        Action::Forgery { socket } => Address::Unix(socket.clone()).to_name(),
        Action::Exec(exec) => exec.script.clone().unwrap_or_else(|| exec.file.path.clone()),
        action => action.file().map(|file| file.outer_path().clone()).unwrap_or_default(),
    }
}
