//! One call, with all that has become known of it since it was announced.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
    sync::Arc,
};

use crate::{
    judge::text::{CallText, Wording},
    record::{self, CallNumber, Decision, Doubt, Outcome, Time},
};

/// A conversation and its subagents, which share their new files and their refusals.
pub type Family = u32;

pub struct TrackedCall {
    pub text: CallText,
    pub family: Family,
    pub started: Time,
    pub ended: Cell<Option<Time>>,
    /// When one of its processes last exited.
    pub last_exit: Cell<Time>,
    pub decision: RefCell<Decision>,
    /// The latest calls that typed into its processes.
    pub stdin_calls: RefCell<Vec<Rc<TrackedCall>>>,
    /// A child of the agent has been found to run it.
    pub is_launched: Cell<bool>,
    /// What its agent's adapter did not understand of the call.
    pub doubt: Cell<Option<Doubt>>,
    /// The call was open when its agent fell silent, so its end may never be heard.
    pub is_cut_off: Cell<bool>,
    /// The threads that work for it, each with the time from which it does.
    pub threads: RefCell<Vec<(u32, Time)>>,
    /// When it first read a secret that nothing explains.
    pub read_secret_at: Cell<Option<Time>>,
    /// It has changed an older file or reached another machine, so a server that it runs may hold
    /// more than the conversation's own data.
    pub reaches_out: Cell<bool>,
    /// The refused call whose whole text it has again.
    pub repeats: OnceCell<(CallNumber, Rc<Wording>)>,
}

impl TrackedCall {
    pub fn new(text: CallText, family: Family, started: Time) -> Self {
        Self {
            decision: RefCell::new(text.paths.call.decision.clone()),
            text,
            family,
            started,
            ended: Cell::new(None),
            last_exit: Cell::new(0),
            stdin_calls: RefCell::default(),
            is_launched: Cell::new(false),
            doubt: Cell::new(None),
            is_cut_off: Cell::new(false),
            threads: RefCell::default(),
            read_secret_at: Cell::new(None),
            reaches_out: Cell::new(false),
            repeats: OnceCell::new(),
        }
    }

    /// The record as it would be announced now. It has its own home, since it may outlast its agent.
    pub fn present_record(&self) -> Arc<record::Call> {
        let record = self.record();
        Arc::new(record::Call {
            decision: self.decision.borrow().clone(),
            home: Some(record.home(&self.text.paths.agent.home).clone()),
            ..record::Call::clone(record)
        })
    }

    pub fn record(&self) -> &Arc<record::Call> {
        &self.text.paths.call
    }

    pub fn number(&self) -> CallNumber {
        self.record().number
    }

    pub fn is_approved_by_person(&self) -> bool {
        self.decision.borrow().is_approved_by_person()
    }

    /// Takes a sign that it runs for the answer, where its agent said so. `Session::announce_answer`
    /// must follow.
    pub fn begins_to_run(&self) {
        let mut decision = self.decision.borrow_mut();
        if let Some(by) = decision.if_run {
            (decision.outcome, decision.by) = (Outcome::Allowed, by);
        }
    }

    pub fn is_open_at(&self, time: Time) -> bool {
        self.ended.get().is_none_or(|ended| time <= ended)
    }
}

#[derive(Clone, Default)]
pub enum Owner {
    #[default]
    Nobody,
    Call(Rc<TrackedCall>),
    /// The owner may be a call that the judge had to forget, or either of two.
    Unknown,
    /// The process began while its agent was not reporting.
    Unreported,
}

impl Owner {
    pub fn call(&self) -> Option<&Rc<TrackedCall>> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }
}
