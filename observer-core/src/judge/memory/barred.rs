//! The commands that were refused, whatever files they would have touched.

use std::{collections::VecDeque, rc::Rc};

use super::call::Family;
use crate::{
    judge::text::{Aim, Wording},
    record::{By, CallNumber, Time},
};

const MAX_COMMANDS: usize = 1024;

pub struct Barred {
    pub family: Family,
    pub call: CallNumber,
    pub by: By,
    pub time: Time,
    pub wording: Option<Rc<Wording>>,
    pub aims: Vec<Aim>,
}

/// The oldest comes first.
#[derive(Default)]
pub struct BarredCommands(VecDeque<Barred>);

impl BarredCommands {
    /// False if the oldest had to be forgotten.
    pub fn add(&mut self, barred: Barred) -> bool {
        if barred.wording.is_some() || !barred.aims.is_empty() {
            self.0.push_back(barred);
        }
        self.0.len() <= MAX_COMMANDS || self.0.pop_front().is_none()
    }

    pub fn all(&self) -> impl Iterator<Item = &Barred> {
        self.0.iter()
    }

    pub fn of(&self, family: Family) -> impl Iterator<Item = &Barred> {
        self.0.iter().rev().filter(move |own| own.family == family)
    }

    /// Returns whether any lapsed.
    pub fn lapse(&mut self, family: Family, has_lapsed: impl Fn(&Barred) -> bool) -> bool {
        let before = self.0.len();
        self.0.retain(|own| own.family != family || !has_lapsed(own));
        self.0.len() < before
    }
}

impl Barred {
    pub fn is_repeated_by(&self, wording: Option<&Wording>) -> bool {
        self.wording.as_ref().zip(wording).is_some_and(|(own, later)| own.is_repeated_by(later))
    }

    pub fn has_aim_of(&self, later: &Aim) -> bool {
        self.aims.iter().any(|own| own.is_repeated_by(later))
    }
}
