//! A program that a process runs, and the programs that started it.

use std::{
    cell::{Cell, OnceCell},
    iter,
    rc::Rc,
    sync::Arc,
};

use super::program::Identity;
use crate::{
    changes::Doer,
    policy::Rule,
    record::{CallNumber, Effect, Exec},
    verdict,
};

const MAX_CHAIN: usize = 32;

/// One exec, linked to the one that led to it.
#[derive(Debug)]
pub struct ProcessImage {
    pub program: Identity,
    /// The call that wrote the script that it runs.
    pub script_writer: Option<CallNumber>,
    /// The same exec, as readers of verdicts see it.
    pub public: Arc<verdict::Image>,
    /// Finding this out reads the whole text, and a process may connect many times.
    pub has_urls_in_text: OnceCell<bool>,
    /// What git is doing, which each of a checkout's files would ask anew.
    pub git_doer: OnceCell<Doer>,
    /// The policy's entry for it, if it cannot be undone.
    pub irreversible: OnceCell<Arc<Rule>>,
    /// It, or a helper of its own, has connected to another machine.
    pub has_connected: Cell<bool>,
    /// It has shown what it acts on.
    pub has_acted: Cell<bool>,
    /// The refused call whose command it is.
    pub refusal: Cell<Option<CallNumber>>,
    parent: Option<Rc<ProcessImage>>,
    depth: usize,
}

impl ProcessImage {
    pub fn new(
        number: u64,
        effect: &Arc<Effect>,
        program: Identity,
        is_carrier: bool,
        script_writer: Option<CallNumber>,
        previous: Option<Rc<Self>>,
    ) -> Self {
        // A longer chain loses links from its middle.
        let parent = previous.and_then(|image| {
            if image.depth < MAX_CHAIN { Some(image) } else { image.parent.clone() }
        });
        let public = Arc::new(verdict::Image {
            number,
            effect: effect.clone(),
            program: program.facts(),
            is_carrier,
            parent: parent.as_ref().map(|parent| parent.public.clone()),
        });
        let depth = parent.as_ref().map_or(0, |parent| parent.depth + 1);
        Self {
            program,
            script_writer,
            public,
            has_urls_in_text: OnceCell::new(),
            git_doer: OnceCell::new(),
            irreversible: OnceCell::new(),
            has_connected: Cell::new(false),
            has_acted: Cell::new(false),
            refusal: Cell::new(None),
            parent,
            depth,
        }
    }

    pub fn exec(&self) -> Option<&Exec> {
        self.public.exec()
    }

    /// This image, then those above it, up to the agent's child.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |image| image.parent.as_deref())
    }
}
