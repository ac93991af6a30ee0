//! Reads a stored session back as what the judge said then.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
};

use hashbrown::HashMap;

use crate::{
    name::Name,
    policy::{Policy, Rule},
    record::{
        Body, Call, CallNumber, Cause, Effect, Example, Found, Gap, Mode, PolicyText, Record,
        StoredExec, StoredFinding, StoredImage, StoredVerdict, Time, Unreadable,
    },
    verdict::{Image, Judged, Output, Raised, Ruling},
};

/// Past this much, the oldest calls keep only the start of their text.
const MAX_TEXT_BYTES: usize = 32 << 20;
const KEPT_BYTES: usize = 256;
/// The judge makes none longer. A forged one would overflow the stack as it is dropped.
const MAX_CHAIN: usize = 64;
const UNJUDGED: &str = "the observer stopped before it could judge this";

type Images = HashMap<u64, Arc<Image>>;

/// It may be given every record, or only those that are not bulk. It then says nothing of effects.
#[derive(Default)]
pub struct Decoder {
    policy: Arc<Policy>,
    rules: HashMap<String, Arc<Rule>>,
    calls: BTreeMap<CallNumber, Arc<Call>>,
    text_bytes: usize,
    shortened_until: CallNumber,
    unreadable: HashMap<CallNumber, Unreadable>,
    modes: HashMap<String, Mode>,
    images: Images,
    /// The verdicts that were read last, the latest first.
    recent: VecDeque<Arc<StoredVerdict>>,
    call_of_process: HashMap<u32, CallNumber>,
    effect_count: u64,
    /// The effects whose verdicts are still to come.
    waiting: BTreeMap<u64, (Time, Arc<Effect>)>,
}

impl Decoder {
    pub fn feed(&mut self, record: &Record) -> Vec<Output> {
        self.feed_prepared(record, None)
    }

    /// `policy` is that of a policy record, if the caller has parsed it already.
    pub fn feed_prepared(
        &mut self,
        Record(time, body): &Record,
        policy: Option<Arc<Policy>>,
    ) -> Vec<Output> {
        match body {
            Body::Start(start) => self.effect_count = start.effects_before,
            Body::Policy(text) => return vec![self.set_policy(text, policy)],
            Body::Call(call) => {
                self.add_call(call);
                return vec![Output::Call(
                    call.clone(),
                    self.unreadable.get(&call.number).copied(),
                )];
            }
            Body::Mode(change) => {
                let before = self.modes.insert(change.conversation.clone(), change.mode);
                if before != Some(change.mode) {
                    return vec![Output::Mode(change.clone())];
                }
            }
            Body::Screening { call, screening } => {
                return vec![Output::Screening(*call, screening.clone())];
            }
            Body::Fork { child, parent } => {
                let inherited = self.call_of_process.get(parent).copied();
                self.call_of_process.extend(inherited.map(|call| (child.pid, call)));
            }
            Body::Exit { pid } => {
                let call = self.call_of_process.remove(pid);
                return vec![Output::Exit { pid: *pid, call, time: *time }];
            }
            Body::Effect(effect) => {
                self.effect_count = self.effect_count.saturating_add(1);
                self.waiting.insert(self.effect_count, (*time, effect.clone()));
            }
            Body::Gap(gap) => return vec![Output::Gap(gap.clone())],
            Body::Found(found) => return self.recall(found),
            Body::Finish { .. } => return self.finish(),
            _ => {}
        }
        Vec::new()
    }

    /// For a session that will get no more records: an effect that has no verdict is unknown.
    pub fn finish(&mut self) -> Vec<Output> {
        let unknown = |(number, (time, effect))| {
            Output::Effect(Box::new(Judged::new(number, time, effect, Ruling::gap(UNJUDGED))))
        };
        let mut outputs: Vec<_> = mem::take(&mut self.waiting).into_iter().map(unknown).collect();
        if !outputs.is_empty() {
            outputs.push(Output::Gap(Gap::new(Cause::MissingRecords, UNJUDGED)));
        }
        outputs
    }

    fn set_policy(&mut self, text: &PolicyText, parsed: Option<Arc<Policy>>) -> Output {
        match parsed.map_or_else(|| Policy::from_text(text).map(Arc::new), Ok) {
            Ok(policy) => {
                self.rules.extend(policy.rules().map(|rule| (rule.id.clone(), rule.clone())));
                self.policy = policy;
                Output::Policy(self.policy.clone())
            }
            Err(error) => Output::unreadable_policy(&error),
        }
    }

    fn add_call(&mut self, call: &Arc<Call>) {
        self.text_bytes += call.text_bytes();
        self.calls.insert(call.number, call.clone());
        let shorten = |text: &Name| Name::from(text.get(..KEPT_BYTES).unwrap_or(text));
        for (number, old) in self.calls.range_mut(self.shortened_until..) {
            if self.text_bytes <= MAX_TEXT_BYTES {
                break;
            }
            self.text_bytes = self.text_bytes.saturating_sub(old.text_bytes());
            let old = Arc::make_mut(old);
            (old.command, old.code) =
                (old.command.as_ref().map(shorten), old.code.as_ref().map(shorten));
            self.shortened_until = number.saturating_add(1);
        }
    }

    fn recall(&mut self, found: &Found) -> Vec<Output> {
        match found {
            Found::Verdicts { first, count, verdict } => {
                let numbers = *first..first.saturating_add(*count);
                let effects: Vec<_> = self.waiting.extract_if(numbers, |_, _| true).collect();
                let verdict = Arc::new((**verdict).clone());
                self.recent.truncate(Found::RECENT - 1);
                self.recent.push_front(verdict.clone());
                return effects
                    .into_iter()
                    .map(|(number, own)| self.output(number, own, &verdict))
                    .collect();
            }
            Found::Again { first, verdicts } => {
                let output = |(number, place): (u64, &u8)| {
                    let verdict = self.recent.get(usize::from(*place))?.clone();
                    let effect = self.waiting.remove(&number)?;
                    Some(self.output(number, effect, &verdict))
                };
                return (*first..=u64::MAX).zip(verdicts).filter_map(output).collect();
            }
            Found::Image(stored) => {
                let image = self.image(stored, &self.images);
                self.images.extend(image);
            }
            Found::Stretch(stretch) => self.effect_count = stretch.last_effect,
            Found::ForgetImages => self.images.clear(),
            Found::Finding(stored) => return vec![Output::Finding(Box::new(self.raised(stored)))],
            Found::Growth(growth) => return vec![Output::Growth(growth.clone())],
            Found::Answer { call, decision } => {
                return vec![Output::Answer(*call, decision.clone())];
            }
            Found::Unreadable { call, why } => _ = self.unreadable.insert(*call, *why),
            Found::Gap(gap) => return vec![Output::Gap(gap.clone())],
        }
        Vec::new()
    }

    fn output(
        &mut self,
        number: u64,
        (time, effect): (Time, Arc<Effect>),
        verdict: &StoredVerdict,
    ) -> Output {
        if let Some(call) = verdict.call.filter(|_| !verdict.by_agent) {
            self.call_of_process.insert(effect.actor.pid, call);
        }
        Output::Effect(Box::new(self.judged(number, time, effect, verdict, &self.images)))
    }

    fn image(&self, stored: &StoredImage, known: &Images) -> Option<(u64, Arc<Image>)> {
        let effect = match &stored.exec {
            StoredExec::Number(number) => &self.waiting.get(number)?.1,
            StoredExec::Copy(effect) => effect,
        };
        let parent = stored.parent.and_then(|parent| known.get(&parent));
        let image = Image {
            number: stored.number,
            effect: effect.clone(),
            program: stored.program.clone(),
            is_carrier: stored.is_carrier,
            parent: parent.filter(|parent| parent.chain().count() < MAX_CHAIN).cloned(),
        };
        Some((stored.number, Arc::new(image)))
    }

    fn raised(&self, stored: &StoredFinding) -> Raised {
        let mut images = Images::new();
        for image in &stored.images {
            images.extend(self.image(image, &images));
        }
        let judged = |Example { number, time, effect, verdict }: &Example| {
            self.judged(*number, *time, effect.clone(), verdict, &images)
        };
        Raised {
            growth: stored.growth.clone(),
            lead: judged(&stored.lead),
            samples: stored.samples.iter().map(judged).collect(),
            related: stored.related.clone(),
            by: stored.raised_by.clone(),
        }
    }

    fn rule(&self, id: &str) -> Arc<Rule> {
        let bare = || Arc::new(Rule { id: id.into(), ..Rule::default() });
        self.rules.get(id).cloned().unwrap_or_else(bare)
    }

    fn judged(
        &self,
        number: u64,
        time: Time,
        mut effect: Arc<Effect>,
        verdict: &StoredVerdict,
        images: &Images,
    ) -> Judged {
        if effect.errno != verdict.errno {
            Arc::make_mut(&mut effect).errno = verdict.errno;
        }
        let own = || effect.action.file().map(|file| file.path.clone()).unwrap_or_default();
        let acts =
            verdict.acts.iter().map(|(act, other)| (*act, other.clone().unwrap_or_else(own)));
        let ruling = Ruling {
            reason: verdict.reason,
            severity: verdict.severity,
            rule: verdict.rule.as_ref().map(|id| self.rule(id)),
            nearest: verdict.nearest.as_ref().map(|(id, miss)| (self.rule(id), miss.clone())),
            missing: verdict.missing.clone().map(Into::into),
            refusal: verdict.refusal,
            mode: verdict.mode,
        };
        Judged {
            call: verdict.call.and_then(|call| self.calls.get(&call).cloned()),
            decision: verdict.decision.clone(),
            late: verdict.late,
            finding: verdict.finding,
            image: verdict.image.and_then(|image| images.get(&image).cloned()),
            related: verdict.related.clone(),
            acts: acts.collect(),
            removes_older_file: verdict.removes_older_file,
            takes_older_name: verdict.takes_older_name,
            home: verdict.home.clone(),
            host: verdict.host.clone(),
            package: verdict.package.clone(),
            is_by_agent: verdict.by_agent,
            is_by_shell: verdict.by_shell,
            unreadable: verdict.call.and_then(|call| self.unreadable.get(&call).copied()),
            handoff: verdict.handoff.clone(),
            stake: verdict.stake,
            loss: verdict.loss.clone(),
            workspace: verdict.workspace.clone(),
            ..Judged::new(number, time, effect, ruling)
        }
    }
}
