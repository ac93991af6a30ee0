//! One open session: its records are put in their order here, and handed to its writer.

use std::{
    collections::{BTreeMap, HashSet},
    mem,
    path::Path,
    rc::Rc,
    sync::Arc,
};

use observer_core::{
    judge::{self, Prepared},
    name::Name,
    record::{
        Action, Actor, Address, Body, Call, CallNumber, Cause, Decision, Gap, Record, SECOND,
        Start, Time,
    },
    secrets::Masker,
};
use tokio::sync::oneshot;

use super::{
    hooks::Hooks,
    inbox::Step,
    policies::SessionPolicy,
    roster::Roster,
    tickets::{Issued, Tickets},
    tracer::Tracer,
    writer::{Task, Writer},
};
use crate::{
    sensor::{Event, Losses, Tree},
    survey::{Helper, Surveyor},
    system::{clock, process},
};

const MAX_CALLERS: usize = 256;
const MAX_OUTLIVED: usize = 100;
/// While so many records wait for the writer, effects are dropped; at twice that, every event.
const MAX_WAITING: usize = 400_000;
const DAY: Time = 24 * 3600 * SECOND;
/// A session rolls over at the first quiet moment after the first of these, or else at the second.
const ROLLOVER: [Time; 2] = [7 * DAY, 8 * DAY];
const QUIET: Time = 600 * SECOND;

pub struct Session {
    pub id: String,
    pub policy: SessionPolicy,
    pub masker: Masker,
    pub roster: Roster,
    /// The latest processes to connect to the observer. One may be gone before its words are read.
    pub callers: BTreeMap<u32, Actor>,
    pub tickets: Tickets,
    pub hooks: Hooks,
    /// A `run` has yet to say how its command ended.
    pub is_held: bool,
    /// What that `run` found that would keep its agent from reporting.
    pub why_silent: Option<String>,
    pub status: Option<i32>,
    pub has_agent: bool,
    pub writer: Writer,
    /// A session that was taken up has none until its agent reports again.
    pub surveyor: Option<Arc<Surveyor>>,
    /// Where its first call ran.
    pub first_folder: Option<Name>,
    /// Each agent's connection holds a clone. What is still unread on it belongs in the session.
    pub listening: Rc<()>,
    /// The conversations whose earlier refusals have been looked up.
    pub conversations: HashSet<String>,
    /// The kernel has yet to hear of the present secrets.
    has_new_secrets: bool,
    /// Not yet sent to the writer.
    outbox: Vec<Step>,
    /// Records from this moment on wait, as the writer was last told.
    held_from: Option<Time>,
    losses: Losses,
    skips: u64,
    dropped: u64,
}

impl Session {
    pub fn new(id: String, masker: Masker, writer: Writer) -> Self {
        Self {
            id,
            policy: SessionPolicy::default(),
            masker,
            roster: Roster::default(),
            callers: BTreeMap::new(),
            tickets: Tickets::default(),
            hooks: Hooks::default(),
            is_held: false,
            why_silent: None,
            status: None,
            has_agent: false,
            writer,
            surveyor: None,
            first_folder: None,
            listening: Rc::default(),
            conversations: HashSet::new(),
            has_new_secrets: false,
            held_from: None,
            outbox: Vec::new(),
            losses: Losses::default(),
            skips: 0,
            dropped: 0,
        }
    }

    pub fn user(&self) -> u32 {
        self.roster.start.user
    }

    /// Whether something that an agent sent may still be unread.
    pub fn is_listening(&self) -> bool {
        Rc::strong_count(&self.listening) > 1
    }

    pub fn add_now(&mut self, body: Body) {
        self.add(Record(clock::now(), body));
    }

    pub fn add_gap(&mut self, cause: Cause, detail: impl Into<String>) {
        self.add_now(Body::Gap(Gap::new(cause, detail)));
    }

    pub fn set_helper(&mut self, helper: Arc<Helper>) {
        self.outbox
            .push(Step::Surveyor(self.surveyor.insert(Arc::new(Surveyor::new(helper))).clone()));
        self.tell_rules();
    }

    pub fn helper(&self) -> Option<Arc<Helper>> {
        self.surveyor.as_ref().map(|surveyor| surveyor.helper.clone())
    }

    /// Call it when the policy or an agent's places have changed.
    pub fn tell_rules(&self) {
        if let Some((surveyor, agent)) =
            self.surveyor.as_ref().zip(self.roster.agents.values().next_back())
        {
            surveyor.set_rules(&self.policy.rules, agent);
        }
    }

    /// Tells the kernel of any new files whose reads are to be reported.
    pub fn watch_reads(&mut self, tracer: &mut dyn Tracer) {
        let mut landmarks: Vec<_> =
            self.writer.take_refused_reads().into_iter().map(|own| (own, false)).collect();
        if mem::take(&mut self.has_new_secrets) {
            landmarks.extend(
                self.roster
                    .agents
                    .values()
                    .flat_map(|agent| judge::landmarks(&self.policy.rules, agent)),
            );
        }
        if let Err(error) =
            landmarks.iter().try_for_each(|(own, is_users)| tracer.watch_reads(own, *is_users))
        {
            self.add_gap(Cause::LostEvents, format!("reads of secrets cannot be watched: {error}"));
        }
    }

    pub fn set_policy(&mut self, policy: SessionPolicy) {
        let is_new = policy.text != self.policy.text;
        self.policy = policy;
        if is_new {
            let record = Record(clock::now(), Body::Policy(self.policy.text.clone()));
            self.add_prepared(record, Prepared::Policy(self.policy.rules.clone()));
            self.tell_rules();
        }
    }

    pub fn add_call(&mut self, call: Call, script: Prepared) {
        self.add_prepared(Record(clock::now(), Body::Call(Arc::new(call))), script);
    }

    pub fn add_event(&mut self, mut event: Event, own_socket: &Path) {
        if let Body::Effect(effect) = &mut event.record.1 {
            let effect = Arc::make_mut(effect);
            match &mut effect.action {
                Action::Exec(exec) => self.masker.mask_argv(&mut exec.argv),
                Action::Connect(Address::Unix(socket))
                    if socket.as_path().file_name() == own_socket.file_name() =>
                {
                    self.callers.insert(effect.actor.pid, effect.actor);
                    if self.callers.len() > MAX_CALLERS {
                        self.callers.retain(|pid, _| {
                            *pid == effect.actor.pid || self.roster.live.contains_key(pid)
                        });
                    }
                }
                _ => {}
            }
        }
        let (time, silent) = self.make_way_for(&event.record);
        let waiting = self.outbox.len() + self.writer.waiting();
        match &event.record.1 {
            Body::Effect(_) if waiting > MAX_WAITING => self.dropped += 1,
            body if body.is_bulk() && waiting > 2 * MAX_WAITING => self.dropped += 1,
            _ => self.outbox.push(Step::Event(event)),
        }
        if let Some(agent) = silent {
            let gap = Gap::new(Cause::SilentAgent, "a hook gave up before it had reported");
            self.add(Record(time, Body::Silence { agent }));
            self.add(Record(time, Body::Gap(gap)));
        }
    }

    pub fn add(&mut self, record: Record) {
        self.add_prepared(record, Prepared::Nothing);
    }

    fn add_prepared(&mut self, record: Record, prepared: Prepared) {
        self.make_way_for(&record);
        self.outbox.push(Step::Record(record, prepared));
    }

    /// Returns the record's time, and an agent whose hook has failed to report.
    fn make_way_for(&mut self, record: &Record) -> (Time, Option<u32>) {
        let (silent, now) = (self.note(record), self.roster.latest);
        let has_failed = self.check_launches(now);
        if has_failed || self.hooks.unsure_since(now) != self.held_from {
            self.hold(self.hooks.unsure_since(now));
        }
        (record.0, silent)
    }

    /// Takes account of a record. Returns an agent whose hook has failed to report.
    pub fn note(&mut self, record: &Record) -> Option<u32> {
        self.roster.note(record);
        self.masker.note(&record.1);
        self.has_agent |= matches!(record.1, Body::Agent(_));
        self.has_new_secrets |= matches!(record.1, Body::Agent(_) | Body::Policy(_));
        match &record.1 {
            Body::Call(call) if call.earlier_session.is_some() => None,
            _ => self.hooks.note(record, &self.policy.rules),
        }
    }

    fn check_launches(&mut self, now: Time) -> bool {
        let Some((failure, made)) = self.hooks.take_launch_failure(now) else { return false };
        self.outbox.push(Step::Backdate {
            call: None,
            told: Body::Unsupported(Arc::new(failure)),
            made,
        });
        true
    }

    /// A decision that was made at `made`, and is told only now.
    pub fn backdate(&mut self, call: CallNumber, decision: Decision, made: Time) {
        self.hooks.calls.decide(call, &decision, clock::now());
        self.add_earlier(Some(call), Body::Decision { call, decision }, made);
    }

    /// Puts `told` at `made` or the end of its call, as far as the records there still wait.
    pub fn add_earlier(&mut self, call: Option<CallNumber>, told: Body, made: Time) {
        if let (Some(call), Body::Unsupported(_)) = (call, &told) {
            self.hooks.calls.give_up_on(call);
        }
        let ended = call.and_then(|call| self.hooks.calls.get(call)?.ended);
        self.outbox.push(Step::Backdate {
            call,
            told,
            made: ended.map_or(made, |ended| ended.min(made)),
        });
        self.release_due();
    }

    fn release_due(&mut self) {
        self.check_launches(clock::now());
        self.hold(self.hooks.unsure_since(clock::now()));
    }

    pub fn clear_backlog(&mut self) {
        self.hold(None);
    }

    fn hold(&mut self, from: Option<Time>) {
        self.held_from = from;
        self.outbox.push(Step::Hold(from));
    }

    /// Hands the writer the records so far.
    pub fn dispatch(&mut self) {
        if !self.outbox.is_empty() {
            self.writer.send(Task::Add(mem::take(&mut self.outbox)));
        }
    }

    /// The answer comes once the writer has dealt with all the records so far.
    pub fn ask<T>(
        &mut self,
        task: impl FnOnce(oneshot::Sender<T>) -> Task,
    ) -> oneshot::Receiver<T> {
        self.dispatch();
        let (asker, answer) = oneshot::channel();
        self.writer.send(task(asker));
        answer
    }

    /// Settles the hooked calls that the judge has seen run.
    pub fn hear_answers(&mut self) {
        for (call, decision) in self.writer.take_answers() {
            self.hooks.calls.decide(call, &decision, clock::now());
        }
    }

    pub fn withdraw_tickets(&mut self, tracer: &mut dyn Tracer, is_over: impl Fn(&Issued) -> bool) {
        for gap in self.tickets.withdraw(tracer, is_over) {
            self.add_now(Body::Gap(gap));
        }
    }

    /// All that the kernel saw before `now` must have been added.
    pub fn tick(&mut self, tracer: &mut dyn Tracer, tree: Tree, now: Time) {
        self.watch_reads(tracer);
        self.hear_answers();
        self.writer.update_id(&mut self.id);
        self.note_losses(tracer, tree);
        if mem::take(&mut self.roster.has_lost_agent) {
            self.list_outlived();
        }
        self.release_due();
        self.dispatch();
        self.writer.send(Task::Pass(now));
    }

    fn list_outlived(&mut self) {
        let agents = &self.roster.agents;
        let is_orphan =
            |actor: &&Actor| actor.mark.is_some_and(|mark| !agents.contains_key(&mark.agent));
        let describe = |actor: &Actor| {
            let mut argv = process::argv(actor.pid);
            self.masker.mask_argv(&mut argv);
            let mut line = bstr::join(" ", argv.iter().map(|word| &**word));
            line.truncate(512);
            (actor.pid, line.into())
        };
        let orphans: Vec<_> =
            self.roster.actors().filter(is_orphan).take(MAX_OUTLIVED).map(describe).collect();
        if !orphans.is_empty() {
            self.add_now(Body::Outlived(orphans));
        }
    }

    pub fn note_losses(&mut self, tracer: &dyn Tracer, tree: Tree) {
        let (now, skips) = (tracer.losses(tree), tracer.skips(tree));
        let before = mem::replace(&mut self.losses, now);
        let since = |count: fn(&Losses) -> u64| count(&now).saturating_sub(count(&before));
        let processes = since(|losses| losses.forks + losses.exits);
        for (cause, lost, detail) in [
            (
                Cause::LostEvents,
                since(|losses| losses.execs + losses.effects.iter().sum::<u64>()),
                "effects came faster than they could be read; a larger --ring-kib helps",
            ),
            (
                Cause::LostEvents,
                mem::take(&mut self.dropped),
                "effects came faster than they could be judged",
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
                "files were opened or changed, or connections made, through io_uring, which the sensor cannot read",
            ),
            (
                Cause::SkippedEvents,
                skips.saturating_sub(mem::replace(&mut self.skips, skips)),
                "the kernel skipped the sensor while it was preempted; some of those events may be this session's",
            ),
        ] {
            if lost > 0 {
                self.add_now(Body::Gap(Gap { lost, ..Gap::new(cause, detail) }));
            }
        }
        if processes > 0 {
            self.roster
                .live
                .retain(|pid, _| tracer.member(*pid).is_some_and(|member| member.tree == tree));
        }
    }

    pub fn remind_writer(&self) {
        let Roster { start, began, agents, .. } = &self.roster;
        let opening = [Body::Start(start.clone()), Body::Policy(self.policy.text.clone())];
        let standing = self.roster.forks().chain(agents.values().cloned().map(Body::Agent));
        let records = opening.into_iter().chain(standing).map(|body| Record(*began, body));
        self.writer.send(Task::Remind(records.collect()));
    }

    pub fn is_due_to_roll_over(&self, now: Time) -> bool {
        let [soonest, latest] = ROLLOVER.map(|age| self.roster.began.saturating_add(age));
        let is_quiet = now > self.roster.latest_report + QUIET;
        now > latest || (now > soonest && is_quiet)
    }

    /// From now on it is the session `id`, which continues this one.
    pub fn roll_over(&mut self, id: String, time: Time) {
        self.clear_backlog();
        self.dispatch();
        let continues = Some(mem::replace(&mut self.id, id.clone()));
        let start =
            Start { at: jiff::Timestamp::now(), continues, ..Start::clone(&self.roster.start) };
        self.roster.note(&Record(time, Body::Start(Arc::new(start.clone()))));
        self.writer.send(Task::RollOver { id, time, start: Box::new(start) });
    }

    /// `advice` says how to have an agent report.
    pub fn finish(&mut self, advice: &str) {
        if !self.has_agent {
            let advice = self
                .why_silent
                .take()
                .unwrap_or_else(|| format!("{advice}; for a plain command, pass --as-call"));
            self.add_gap(
                Cause::NoAgent,
                format!("no agent reported its calls, so no effect could be judged. {advice}"),
            );
        }
        self.clear_backlog();
        let end =
            Record(clock::now().max(self.roster.latest), Body::Finish { status: self.status });
        self.outbox.push(Step::Record(end, Prepared::Nothing));
        self.dispatch();
    }
}
