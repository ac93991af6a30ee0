//! One open session: every record passes through here to the judge and the store.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    rc::Rc,
};

use anyhow::{Result, ensure};

use super::{backlog::Backlog, hooks::Hooks, tickets::Issued};
use crate::{
    clock,
    judge::{Judge, Output},
    policy::Policy,
    process,
    record::{
        Action, Actor, Address, Agent, Body, CallNumber, Cause, Decision, Gap, Record, SECOND, Time,
    },
    report::{Report, overview::Overview},
    secrets::{Key, Masker},
    sensor::{Losses, Sensor, Tree},
    store::{Batch, Store},
};

const MAX_CALL_IDS: usize = 16 * 1024;
/// In effects.
const LONG: u64 = 50_000;
const MAX_CALLERS: usize = 256;
const MAX_OUTLIVED: usize = 100;
/// While the store fails, effects are dropped past the first, and everything past the second.
const MAX_UNSAVED: [usize; 2] = [2 << 20, 16 << 20];

pub struct Session {
    pub id: String,
    pub policy: Rc<Policy>,
    pub report: Report,
    pub masker: Masker,
    pub agents: HashMap<u32, Rc<Agent>>,
    pub calls: CallIds,
    pub live: BTreeMap<u32, Actor>,
    /// The latest processes to connect to the observer. One may be gone before its words are read.
    pub callers: BTreeMap<u32, Actor>,
    pub tickets: Vec<Issued>,
    /// A `run` has yet to say how its command ended.
    pub is_held: bool,
    /// What that `run` found that would keep its agent from reporting.
    pub why_silent: Option<String>,
    pub status: Option<i32>,
    pub latest: Time,
    pub hooks: Hooks,
    backlog: Backlog,
    judge: Judge,
    batch: Batch,
    losses: Losses,
    has_lost_agent: bool,
    /// When the store last failed, and how many records were dropped since.
    failure: Option<(Time, u64)>,
}

/// Turns the ids that agents use into the session's numbers.
#[derive(Default)]
pub struct CallIds {
    numbers: HashMap<(u32, String), CallNumber>,
    ids: BTreeMap<CallNumber, (u32, String)>,
}

impl CallIds {
    pub fn next(&self) -> CallNumber {
        self.ids.last_key_value().map_or(1, |(number, _)| number + 1)
    }

    pub fn get(&self, agent: u32, id: &str) -> Option<CallNumber> {
        self.numbers.get(&(agent, id.into())).copied()
    }

    fn add(&mut self, agent: u32, id: &str, number: CallNumber) {
        self.numbers.insert((agent, id.into()), number);
        self.ids.insert(number, (agent, id.into()));
        if self.ids.len() > MAX_CALL_IDS
            && let Some((_, oldest)) = self.ids.pop_first()
        {
            self.numbers.remove(&oldest);
        }
    }
}

impl Session {
    pub fn new(id: String, batch: Batch, key: Key) -> Self {
        Self {
            report: Report::brief(&id),
            id,
            policy: Rc::default(),
            masker: Masker::new(key),
            agents: HashMap::new(),
            calls: CallIds::default(),
            live: BTreeMap::new(),
            callers: BTreeMap::new(),
            tickets: Vec::new(),
            is_held: false,
            why_silent: None,
            status: None,
            latest: 0,
            hooks: Hooks::default(),
            backlog: Backlog::default(),
            judge: Judge::default(),
            batch,
            losses: Losses::default(),
            has_lost_agent: false,
            failure: None,
        }
    }

    pub fn user(&self) -> u32 {
        self.report.start.user
    }

    pub fn is_front_end(&self, pid: u32) -> bool {
        self.judge.is_front_end(pid)
    }

    pub fn add_now(&mut self, body: Body) {
        self.add(Record(clock::now(), body));
    }

    /// Takes a record from the sensor. True if a reader would want to hear of it at once.
    pub fn add_event(&mut self, mut record: Record, own_socket: &Path) -> bool {
        if let Body::Effect(effect) = &mut record.1 {
            let effect = Rc::make_mut(effect);
            match &mut effect.action {
                Action::Exec(exec) => self.masker.mask_argv(&mut exec.argv),
                Action::Connect(Address::Unix(socket))
                    if socket.as_path().file_name() == own_socket.file_name() =>
                {
                    self.callers.insert(effect.actor.pid, effect.actor);
                    if self.callers.len() > MAX_CALLERS {
                        self.callers.retain(|pid, _| {
                            *pid == effect.actor.pid || self.live.contains_key(pid)
                        });
                    }
                }
                _ => {}
            }
            if self.masker.knows_secrets() {
                effect.action.change_paths(|path| self.masker.mask_path(path));
            }
        }
        self.add(record)
    }

    pub fn add(&mut self, record: Record) -> bool {
        let (time, silent) = (record.0, self.keep_track(&record));
        self.check_launches(self.latest);
        let unsure_since = self.hooks.unsure_since(self.latest);
        let is_urgent = if unsure_since.is_none() && self.backlog.is_empty() {
            self.commit(&record)
        } else {
            self.backlog.push(record);
            self.release(unsure_since)
        };
        if let Some(agent) = silent {
            let gap = Gap::new(Cause::SilentAgent, "a hook gave up before it had reported");
            self.add(Record(time, Body::Silence { agent }));
            self.add(Record(time, Body::Gap(gap)));
        }
        is_urgent
    }

    fn check_launches(&mut self, now: Time) {
        if let Some((failure, since)) = self.hooks.take_launch_failure(now) {
            self.backlog.backdate(None, Body::Unsupported(Rc::new(failure)), since);
        }
    }

    /// A decision that was made at `made`, and is told only now.
    pub fn backdate(&mut self, call: CallNumber, decision: Decision, made: Time) {
        self.hooks.calls.decide(call, &decision);
        self.add_earlier(Some(call), Body::Decision { call, decision }, made);
    }

    /// Puts `told` at `made` or the end of its call, as far as the records there still wait.
    pub fn add_earlier(&mut self, call: Option<CallNumber>, told: Body, made: Time) {
        if let (Some(call), Body::Unsupported(_)) = (call, &told) {
            self.hooks.calls.give_up_on(call);
        }
        let ended = call.and_then(|call| self.hooks.calls.get(call)?.ended);
        self.backlog.backdate(call, told, ended.map_or(made, |ended| ended.min(made)));
        self.release_due();
    }

    fn release_due(&mut self) {
        self.check_launches(clock::now());
        self.release(self.hooks.unsure_since(clock::now()));
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn clear_backlog(&mut self) {
        self.release(None);
    }

    fn release(&mut self, until: Option<Time>) -> bool {
        let mut is_urgent = false;
        while let Some(record) = self.backlog.next_due(until.unwrap_or(Time::MAX)) {
            is_urgent |= self.commit(&record);
        }
        is_urgent
    }

    fn commit(&mut self, record: &Record) -> bool {
        let is_event = matches!(record.1, Body::Effect(_) | Body::Fork { .. } | Body::Exit { .. });
        match &mut self.failure {
            Some((_, dropped)) if self.batch.size() > MAX_UNSAVED[usize::from(!is_event)] => {
                *dropped += 1
            }
            _ => self.batch.push(record),
        }
        self.take_in(record)
    }

    /// For a record that the store has already.
    pub fn recall(&mut self, record: &Record) {
        self.keep_track(record);
        self.take_in(record);
    }

    /// Returns an agent whose hook has failed to report.
    fn keep_track(&mut self, record: &Record) -> Option<u32> {
        self.latest = self.latest.max(record.0);
        match &record.1 {
            Body::Policy(policy) => self.policy = policy.clone(),
            Body::Agent(agent) => _ = self.agents.insert(agent.pid, agent.clone()),
            Body::Call(call) => self.calls.add(call.agent, &call.id, call.number),
            Body::Fork { child, .. } => _ = self.live.insert(child.pid, *child),
            Body::Effect(effect) if matches!(effect.action, Action::Exec(_)) => {
                self.live
                    .entry(effect.actor.pid)
                    .and_modify(|actor| actor.image = effect.actor.image);
            }
            Body::Exit { pid } => {
                self.live.remove(pid);
                self.has_lost_agent |= self.agents.remove(pid).is_some();
            }
            Body::Outlived(_) => self.has_lost_agent = false,
            _ => {}
        }
        self.hooks.note(record, &self.policy)
    }

    fn take_in(&mut self, record: &Record) -> bool {
        self.report.note(record);
        let outputs = self.judge.feed(record);
        for output in &outputs {
            self.report.take(output);
            if let Output::Answer(call, decision) = output {
                self.hooks.calls.decide(*call, decision);
            }
        }
        outputs
            .iter()
            .any(|output| matches!(output, Output::Effect(judged) if judged.finding.is_some()))
    }

    pub fn tick(&mut self, sensor: &Sensor, tree: Tree) {
        if self.report.summary.finished {
            return;
        }
        self.note_losses(sensor, tree);
        if std::mem::take(&mut self.has_lost_agent) {
            let orphans = self.live.values().filter(|actor| {
                actor.mark.is_some_and(|mark| !self.agents.contains_key(&mark.agent))
            });
            let pids: Vec<_> = orphans.take(MAX_OUTLIVED).map(|actor| actor.pid).collect();
            let describe = |pid| {
                let mut argv = process::argv(pid);
                self.masker.mask_argv(&mut argv);
                (
                    pid,
                    bstr::join(" ", argv.iter().map(|word| &**word))
                        .into_iter()
                        .take(512)
                        .collect::<Vec<_>>()
                        .into(),
                )
            };
            let orphans: Vec<_> = pids.into_iter().map(describe).collect();
            if !orphans.is_empty() {
                self.add_now(Body::Outlived(orphans));
            }
        }
        self.release_due();
        if self.backlog.is_empty() && self.judge.is_due(clock::now()) {
            self.add_now(Body::Tick);
        }
    }

    pub fn note_losses(&mut self, sensor: &Sensor, tree: Tree) {
        let now = sensor.losses(tree);
        let before = std::mem::replace(&mut self.losses, now);
        let since = |count: fn(&Losses) -> u64| count(&now).saturating_sub(count(&before));
        let processes = since(|losses| losses.forks + losses.exits);
        for (cause, lost, detail) in [
            (
                Cause::LostEvents,
                since(|losses| losses.execs + losses.effects.iter().sum::<u64>()),
                "effects came faster than they could be read; a larger --ring-kib helps",
            ),
            (
                Cause::LostProcesses,
                processes,
                "starts and exits of processes came faster than they could be read",
            ),
            (
                Cause::UntrackedProcess,
                since(|losses| losses.untracked),
                "the table of processes was full, so some ran unseen",
            ),
            (
                Cause::IoUring,
                since(|losses| losses.ring_requests),
                "files were changed or connections made through io_uring, which the sensor cannot read",
            ),
            (
                Cause::SkippedEvents,
                sensor
                    .skips_since_opening(tree)
                    .saturating_sub(self.report.lost_to(Cause::SkippedEvents)),
                "the kernel skipped the sensor while it was preempted; some of those events may be this session's",
            ),
        ] {
            if lost > 0 {
                self.add_now(Body::Gap(Gap { lost, ..Gap::new(cause, detail) }));
            }
        }
        if processes > 0 {
            self.live
                .retain(|pid, _| sensor.member(*pid).is_some_and(|member| member.tree == tree));
        }
    }

    pub fn finish(&mut self) {
        self.clear_backlog();
        if !self.report.summary.has_agent() {
            let advice = self.why_silent.take().unwrap_or_else(|| {
                format!("{}; for a plain command, pass --as-call", crate::agents::HOW_TO_INSTALL)
            });
            let detail =
                format!("no agent reported its calls, so no effect could be judged. {advice}");
            self.add_now(Body::Gap(Gap::new(Cause::NoAgent, detail)));
        }
        self.clear_backlog();
        // Past the limit on what may wait to be saved: without it the session would never end.
        let end = Record(clock::now().max(self.latest), Body::Finish { status: self.status });
        self.batch.push(&end);
        self.take_in(&end);
    }

    /// Where judging it again would take a while, and the report has all that it takes.
    pub fn overview(&mut self) -> Option<Overview> {
        self.report.is_running = !self.report.summary.finished;
        let is_whole = !self.report.has_forgotten
            && !self.is_failing()
            && self.report.lost_to(Cause::StoreFailed) == 0;
        (is_whole && self.report.summary.effects >= LONG)
            .then(|| Overview::new(&self.report, false))
    }

    /// As a batch of its own, which a reader can find without the rest.
    pub fn save_overview(&mut self, store: &mut Store) -> Result<()> {
        let Some(overview) = self.overview() else { return Ok(()) };
        let body = Body::Overview {
            version: env!("CARGO_PKG_VERSION").into(),
            json: serde_json::to_string(&overview)?,
        };
        self.batch.push(&Record(self.latest, body));
        store.append(&mut self.batch, &self.report.summary)
    }

    pub fn is_failing(&self) -> bool {
        self.failure.is_some()
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.batch.size()
    }

    pub fn save(&mut self, store: &mut Store) -> Result<()> {
        const DETAIL: &str = "the store could not be written, as when its disk is full; what did not fit in memory is missing";
        let now = clock::now();
        if let Some((failed, dropped)) = self.failure {
            ensure!(
                now >= failed + SECOND
                    || self.report.summary.finished && now >= failed + SECOND / 10,
                "the store is failing"
            );
            if dropped > 0 {
                let gap = Record(
                    now,
                    Body::Gap(Gap { lost: dropped, ..Gap::new(Cause::StoreFailed, DETAIL) }),
                );
                self.batch.push(&gap);
                self.take_in(&gap);
            }
        }
        let saved = store.append(&mut self.batch, &self.report.summary);
        if let (Err(error), None) = (&saved, self.failure) {
            log::warn!(
                "cannot write session {} to the store: {error}. It has a gap; free some space",
                self.id
            );
            self.add_now(Body::Gap(Gap::new(Cause::StoreFailed, DETAIL)));
        }
        self.failure = saved.is_err().then_some((now, 0));
        saved
    }
}
