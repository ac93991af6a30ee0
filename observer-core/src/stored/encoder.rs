//! Writes verdicts and findings down, briefly: most effects share the verdict of a recent one.

use std::{collections::VecDeque, sync::Arc};

use hashbrown::HashSet;

use crate::{
    finding::Finding,
    name::Name,
    record::{
        Example, Found, RaisedBy, StoredExec, StoredFinding, StoredImage, StoredVerdict, Subjects,
    },
    verdict::{Image, Judged},
};

/// A reader holds at most this many, and one chain more.
const MAX_IMAGES: usize = 4096;
/// A stretch of this many effects is read in about 10 ms.
const STRETCH: u64 = 4096;

#[derive(Default)]
pub struct Encoder {
    /// The verdict of the latest effects, with the first one's number and how many they are.
    run: Option<(u64, u64, StoredVerdict)>,
    /// Or else the first one's number, and each one's place in `recent`.
    again: Option<(u64, Vec<u8>)>,
    /// The verdicts that were written last, the latest first.
    recent: VecDeque<StoredVerdict>,
    /// The images that were written since the last `ForgetImages`.
    images: HashSet<u64>,
    /// How many verdicts the stretch has, and whose they are.
    stretch: (u64, Option<Subjects>),
}

fn stored_verdict(judged: &Judged) -> StoredVerdict {
    let (ruling, file) = (&judged.ruling, judged.effect.action.file());
    let unless_own = |target: &Name| {
        Some(target.clone()).filter(|_| file.is_none_or(|file| file.path != *target))
    };
    StoredVerdict {
        reason: ruling.reason,
        severity: ruling.severity,
        finding: judged.finding,
        rule: ruling.rule.as_ref().map(|rule| rule.id.clone()),
        nearest: ruling.nearest.as_ref().map(|(rule, miss)| (rule.id.clone(), miss.clone())),
        missing: ruling.missing.as_deref().map(String::from),
        refusal: ruling.refusal,
        mode: ruling.mode,
        call: judged.call.as_ref().map(|call| call.number),
        decision: judged.decision.clone(),
        late: judged.late,
        image: judged.image.as_ref().map(|image| image.number),
        errno: judged.effect.errno,
        related: judged.related.clone(),
        acts: judged.acts.iter().map(|(act, target)| (*act, unless_own(target))).collect(),
        removes_older_file: judged.removes_older_file,
        takes_older_name: judged.takes_older_name,
        home: judged.home.clone(),
        host: judged.host.clone(),
        package: judged.package.clone(),
        by_agent: judged.is_by_agent,
        by_shell: judged.is_by_shell,
        handoff: judged.handoff.clone(),
        stake: judged.stake,
        loss: judged.loss.clone(),
        workspace: judged.workspace.clone(),
    }
}

fn stored_image(image: &Image, exec: StoredExec) -> StoredImage {
    StoredImage {
        number: image.number,
        parent: image.parent.as_ref().map(|parent| parent.number),
        exec,
        program: image.program.clone(),
        is_carrier: image.is_carrier,
    }
}

impl Encoder {
    /// The effect's own record must have been written. Its verdict may wait for [`Self::flush`].
    pub fn add(&mut self, judged: &Judged, write: &mut impl FnMut(Found)) {
        let verdict = stored_verdict(judged);
        self.stretch.0 += 1;
        if let Some(subjects) = &mut self.stretch.1 {
            subjects.calls.extend(verdict.call);
            subjects.findings.extend(verdict.finding);
        }
        if let Some((first, count, same)) = &mut self.run
            && *first + *count == judged.number
            && *same == verdict
        {
            *count += 1;
            return;
        }
        if self.run.is_some() {
            self.flush(write);
        }
        if let Some((place, _)) = (0..).zip(&self.recent).find(|(_, own)| **own == verdict) {
            if self
                .again
                .as_ref()
                .is_some_and(|(first, places)| first + places.len() as u64 != judged.number)
            {
                self.flush(write);
            }
            return self.again.get_or_insert((judged.number, Vec::new())).1.push(place);
        }
        self.flush(write);
        // An encoder that takes over a session numbers its images in its own way.
        if judged.image.is_some() && !(1..MAX_IMAGES).contains(&self.images.len()) {
            self.images.clear();
            self.recent.clear();
            write(Found::ForgetImages);
        }
        let chain = judged.image.iter().flat_map(|image| image.chain());
        let new: Vec<_> = chain.take_while(|image| self.images.insert(image.number)).collect();
        for image in new.into_iter().rev() {
            let exec = if Arc::ptr_eq(&image.effect, &judged.effect) {
                StoredExec::Number(judged.number)
            } else {
                StoredExec::Copy(image.effect.clone())
            };
            write(Found::Image(Box::new(stored_image(image, exec))));
        }
        self.run = Some((judged.number, 1, verdict));
    }

    pub fn flush(&mut self, write: &mut impl FnMut(Found)) {
        if let Some((first, count, verdict)) = self.run.take() {
            self.recent.truncate(Found::RECENT - 1);
            self.recent.push_front(verdict.clone());
            write(Found::Verdicts { first, count, verdict: Box::new(verdict) });
        }
        if let Some((first, verdicts)) = self.again.take() {
            write(Found::Again { first, verdicts });
        }
    }

    /// What is written after this can be read without the verdicts before it.
    pub fn begin_afresh(&mut self) {
        self.recent.clear();
    }

    pub fn is_stretch_long(&self) -> bool {
        self.stretch.0 >= STRETCH
    }

    /// Call it after [`Self::flush`], when no effect waits for its verdict.
    pub fn end_stretch(&mut self) -> Option<Subjects> {
        let fresh = Self { stretch: (0, Some(Subjects::default())), ..Self::default() };
        std::mem::replace(self, fresh).stretch.1
    }

    pub fn finding(finding: &Finding, raised_by: RaisedBy) -> Found {
        let example = |judged: &Judged| Example {
            number: judged.number,
            time: judged.time,
            effect: judged.effect.clone(),
            verdict: stored_verdict(judged),
        };
        let chain = finding.lead.image.iter().flat_map(|image| image.chain());
        let mut images: Vec<_> = chain
            .map(|image| stored_image(image, StoredExec::Copy(image.effect.clone())))
            .collect();
        images.reverse();
        Found::Finding(Box::new(StoredFinding {
            growth: finding.growth(),
            lead: example(&finding.lead),
            images,
            samples: finding.samples.iter().map(example).collect(),
            related: finding.related.iter().copied().collect(),
            raised_by,
        }))
    }
}
