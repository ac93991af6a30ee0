//! Finds, in a session's records, the losses that an id stands for.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use observer_core::{
    hint::Hint,
    name::{Escaped, Name},
    record::{Action, CallNumber, Loss, Lost, Recovery, Stake, Step},
    verdict::{Judged, Output, target_of},
};

use crate::{
    store::Listing,
    view::{
        reader::{self, Verdicts},
        source::Source,
    },
};

/// An effect that deleted something, or lost it in another way.
pub struct Removal {
    pub path: Name,
    pub call: Option<CallNumber>,
    pub loss: Option<Loss>,
    pub is_folder: bool,
    /// The conversation had made it.
    pub is_own: bool,
    /// The finding that counts it as one that can be restored.
    pub finding: Option<u32>,
    /// The id stands for it. The others are of the same calls, and may lie in a folder that it does stand for.
    pub is_chosen: bool,
}

pub struct Wanted {
    /// In full.
    pub id: String,
    pub session: Listing,
    /// By their numbers.
    pub removals: BTreeMap<u64, Removal>,
    recoveries: Vec<Arc<Recovery>>,
}

fn parse(id: &str) -> Option<(Option<&str>, &str, u64)> {
    let (session, local) = id.rsplit_once('.').map_or((None, id), |(own, rest)| (Some(own), rest));
    let (kind, number) = local.split_at_checked(1).filter(|(kind, _)| "fce".contains(kind))?;
    Some((session, kind, number.parse().ok()?))
}

impl Removal {
    fn of(judged: &Judged, is_chosen: bool) -> Option<Self> {
        let (action, stake) = (&judged.effect.action, judged.stake);
        let loss = judged.loss.clone().filter(|loss| loss.what != Lost::Spare);
        let is_folder = matches!(action, Action::Unlink { folder: true, .. });
        let is_delete = matches!(action, Action::Unlink { .. })
            && stake.is_some_and(|own| own != Stake::Generated);
        (!judged.effect.failed() && (loss.is_some() || is_folder || is_delete)).then(|| Self {
            path: target_of(judged),
            call: judged.call.as_ref().map(|call| call.number),
            loss,
            is_folder,
            is_own: stake == Some(Stake::MadeHere),
            finding: judged.promised_in(),
            is_chosen,
        })
    }

    /// The repository whose history it was part of.
    pub fn history(&self) -> Option<&Name> {
        if let Lost::History(root) = &self.loss.as_ref()?.what { Some(root) } else { None }
    }
}

impl Wanted {
    pub fn find(source: &mut Source, given: &str) -> Result<Self> {
        let (session, kind, number) = parse(given).ok_or_else(|| {
            anyhow!("`{}` is not the id of a finding, a call or an effect", Escaped(given))
                .hint("Those look like k3f9ab.f1, k3f9ab.c3 and k3f9ab.e12.")
        })?;
        let session = source.find(session)?;
        let id = format!("{}.{kind}{number}", session.id);
        let (mut removals, mut exists) = (BTreeMap::new(), false);
        let report = reader::whole(source, &session, &Verdicts::AsFound, |report, output| {
            report.trim(0);
            match output {
                Output::Call(call, _) => exists |= kind == "c" && u64::from(call.number) == number,
                Output::Effect(judged) => {
                    let own = match kind {
                        "f" => judged.finding.map(u64::from),
                        "c" => judged.call.as_ref().map(|call| call.number.into()),
                        _ => Some(judged.number),
                    };
                    exists |= own == Some(number);
                    removals.extend(
                        Removal::of(judged, own == Some(number)).map(|own| (judged.number, own)),
                    );
                }
                _ => {}
            }
            Ok(())
        })?;
        ensure!(exists, "there is no {id}");
        let mut calls: Vec<_> =
            removals.values().filter(|own| own.is_chosen).map(|own| own.call).collect();
        calls.dedup();
        removals.retain(|_, own| calls.contains(&own.call));
        Ok(Self { id, session, removals, recoveries: report.recoveries })
    }

    pub fn has_met(&self, effect: u64, step: Step) -> bool {
        self.recoveries.iter().any(|own| own.step == step && own.covers(effect))
    }

    /// The record for those of the effects that have not met the step before, if there are any.
    pub fn recovery(&self, step: Step, effects: impl Iterator<Item = u64>) -> Option<Recovery> {
        let counted_in = |effect| {
            let is_counted = step == Step::Restored || !self.has_met(effect, Step::NotStored);
            self.removals.get(&effect)?.finding.filter(|_| is_counted)
        };
        let new = effects.filter(|effect| !self.has_met(*effect, step));
        let new: BTreeMap<_, _> = new.map(|effect| (effect, counted_in(effect))).collect();
        (!new.is_empty()).then(|| Recovery::new(step, &new))
    }
}
