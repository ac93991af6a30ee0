//! The way of one effect through the judge: owner, ruling, ledger, and out or into a hold.

use std::rc::Rc;

use nix::libc::EINPROGRESS;

use super::{
    Judge,
    calls::{Call, Owner},
    case::{Case, Part},
    holds::Hope,
    ledger::{Age, Writer},
    lineage::{Process, Standing, Surroundings},
    table::UNREPORTED,
    verdict::{Judged, Output, Reason, Relation, Ruling, Verdict},
};
use crate::{
    policy::{Act, Severity},
    record::{Action, Address, CallNumber, Created, Effect, Mark, Time},
};

const MAX_OPEN_FINDINGS: usize = 64 * 1024;

pub struct Sighting {
    number: u64,
    pub time: Time,
    pub effect: Rc<Effect>,
    process: Process,
}

/// What the effects of one finding share, besides their reason.
#[derive(PartialEq, Eq, Hash)]
pub enum Group {
    Call(CallNumber),
    Branch(Mark),
    Process(u32),
}

impl Judge {
    pub(super) fn see(&mut self, effect: &Rc<Effect>, time: Time) {
        self.effect_count += 1;
        let actor = &effect.actor;
        let agent = actor.mark.and_then(|mark| self.agents.get(&mark.agent));
        let agent_name = agent.map_or("", |agent| &agent.name);
        let around = Surroundings {
            policy: &self.policy,
            calls: &self.calls,
            ledger: &self.ledger,
            agent_name,
        };
        let process = self.lineage.after(effect, &around);
        let sighting =
            Sighting { number: self.effect_count, time, effect: effect.clone(), process };
        // With no agent in an adopted tree, waiting for one could not make its past known.
        let is_adopted = sighting.process.is_uncertain && self.latest_agent.is_none();
        if actor.mark.is_none() && !self.agents.contains_key(&actor.pid) && !is_adopted {
            self.parked.push_back(sighting);
        } else {
            self.judge(sighting);
        }
    }

    pub(super) fn judge(&mut self, Sighting { number, time, effect, mut process }: Sighting) {
        let actor = &effect.actor;
        let reporter = self.agents.get(&actor.mark.map_or(actor.pid, |mark| mark.agent));
        let is_agent = actor.mark.is_none() && reporter.is_some();
        if is_agent {
            let mark = Mark { agent: actor.pid, thread: actor.thread, time };
            let image = process.image.take();
            process = Process::beginning(actor, Some(mark), &self.calls, Standing::Descendant);
            process.image = image;
            // Its start-up, before it could report, is no gap.
            if matches!(process.owner, Owner::Unreported) && self.calls.is_starting(actor.pid, time)
            {
                process.owner = Owner::Nobody;
            }
        }
        if let Some(call) = self.served_call(&process, &effect, time) {
            process.take_owner(Owner::Call(call));
        }
        if let Some(file) = effect.action.file().filter(|_| effect.errno == 0)
            && self.holds.awaits(&Hope::Rewritten(actor.pid, file.path.clone()))
        {
            self.ledger.keep_older(&file.path);
        }
        let agent = reporter.or(self.latest_agent.as_ref()).cloned();
        let case = Case {
            policy: &self.policy,
            ledger: &self.ledger,
            refusals: &self.refusals,
            is_unreported: agent.is_none(),
            agent: &agent.unwrap_or_default(),
            process: &process,
            effect: &effect,
            time,
            is_agent,
            is_rewritten: false,
            is_stand_in: false,
        };
        let parts = case.parts();
        let judged = describe(&case, &parts, number, &effect);
        let hope = hope_for(&case, &parts, &judged.ruling);
        let writer = Writer {
            call: case.call().map(Call::number),
            family: case.family(),
            is_installer: process.is_installer(),
            time,
        };

        // Even if all that it does is harmless: a call may have gone unrecorded.
        if matches!(process.owner, Owner::Unreported) && !is_agent {
            self.report_missing(UNREPORTED);
        }
        if effect.errno == 0 {
            self.settle_hopes(&effect, &parts, &judged.ruling);
            self.update_ledger(&effect, &parts, writer);
        }
        match hope {
            Some((hope @ Hope::Rewritten(pid, _), if_met)) => {
                self.holds.hold(judged, if_met, hope, pid);
            }
            Some((hope, if_met)) => self.holds.hold(judged, if_met, hope, process.branch.root),
            None if effect.errno == EINPROGRESS => {
                let ruling = judged.ruling.clone();
                self.holds.hold(judged, ruling, Hope::Connects(actor.pid, time), actor.pid);
            }
            None => self.emit(judged),
        }
    }

    /// A service's effects belong to the call that is open on it; of several, to one that names them.
    fn served_call(&self, process: &Process, effect: &Effect, time: Time) -> Option<Rc<Call>> {
        let mark = effect.actor.mark.filter(|_| matches!(process.owner, Owner::Nobody))?;
        let root = process.image.as_ref()?.chain().last()?.exec()?;
        let open = || self.calls.open_on(mark.agent, root, time);
        let names_it = |call: &&Rc<Call>| match &effect.action {
            Action::Connect(Address::Inet(address)) => call.text.writes.has_host(address.ip()),
            action => {
                action.file().is_some_and(|file| call.text.writes.covering(&file.path).is_some())
            }
        };
        open().find(names_it).or_else(|| open().next()).cloned()
    }

    pub(super) fn settle_connection(&mut self, pid: u32, began: Time, errno: i32) {
        while let Some(mut judged) = self.holds.next_met(&Hope::Connects(pid, began)) {
            Rc::make_mut(&mut judged.effect).errno = errno;
            if judged.effect.failed() {
                judged.ruling.severity = judged.ruling.severity.map(Severity::one_lower);
                judged.handoff = None;
            }
            self.emit(judged);
        }
    }

    fn settle_hopes(&mut self, effect: &Effect, parts: &[Part], ruling: &Ruling) {
        for part in parts {
            let hope = match part.act {
                Act::Delete if ruling.reason == Reason::Named || parts.len() == 1 => {
                    Hope::StandsIn(part.target.clone())
                }
                act if act.is_write() && act != Act::Chmod => {
                    Hope::Rewritten(effect.actor.pid, part.target.clone())
                }
                _ => continue,
            };
            while let Some(judged) = self.holds.next_met(&hope) {
                self.emit(judged);
            }
        }
    }

    fn update_ledger(&mut self, effect: &Effect, parts: &[Part], writer: Writer) {
        let is_new = parts.last().is_some_and(|part| !part.is_older());
        match &effect.action {
            Action::Write { file, created, pipe: false } => {
                self.ledger.write(&file.path, writer, *created && is_new);
            }
            Action::Create { file, what, target } => {
                self.ledger.write(&file.path, writer, is_new);
                if let (Created::Link, Some(original)) = (what, target)
                    && self.ledger.age(original, writer.family, writer.time) == Age::Older
                {
                    self.ledger.link(&file.path, original);
                }
            }
            Action::Unlink { file, .. } => self.ledger.remove(&file.path),
            Action::Rename { file, from, exchange: true, .. } => {
                for path in [&file.path, &from.path] {
                    self.ledger.remove(path);
                    self.ledger.write(path, writer, false);
                }
            }
            Action::Rename { file, from, .. } => {
                self.ledger.rename(&from.path, &file.path, writer, is_new);
            }
            _ => {}
        }
    }

    pub(super) fn emit(&mut self, mut judged: Box<Judged>) {
        if let Some(missing) = judged.ruling.missing {
            self.report_missing(missing);
        }
        if judged.ruling.verdict() == Verdict::Unexplained {
            let group = match (&judged.call, judged.effect.actor) {
                (Some(call), _) => Group::Call(call.number),
                (None, actor) => actor.mark.map_or(Group::Process(actor.pid), Group::Branch),
            };
            if self.findings.len() >= MAX_OPEN_FINDINGS {
                self.findings.clear();
            }
            judged.finding =
                Some(*self.findings.entry((group, judged.ruling.reason)).or_insert_with(|| {
                    self.finding_count += 1;
                    self.finding_count
                }));
        }
        self.outputs.push(Output::Effect(judged));
    }
}

fn describe(case: &Case, parts: &[Part], number: u64, effect: &Rc<Effect>) -> Box<Judged> {
    let (call, process) = (case.call(), case.process);
    let ruling = case.ruling(parts);
    let (mut related, mut acts) = (Vec::new(), Vec::new());
    if ruling.verdict() == Verdict::Unexplained {
        let writers = process
            .image
            .iter()
            .flat_map(|image| image.chain())
            .filter_map(|image| image.script_writer);
        related.extend(ruling.refusal.map(|refusal| (Relation::Refusal, refusal)));
        related.extend(writers.map(|writer| (Relation::WroteScript, writer)));
        related.extend(
            call.and_then(|call| {
                Some((Relation::TypedInput, call.typists.borrow().last()?.number()))
            }),
        );
        related.dedup();
        let target = |part: &Part| {
            part.address.map_or(part.target.clone(), |address| Address::Inet(address).to_name())
        };
        acts.extend(parts.iter().map(|part| (part.act, target(part))));
    }
    let is_resolver =
        |part: &&Part| part.address.is_some_and(|address| matches!(address.port(), 0 | 53));
    let handoff = parts
        .iter()
        .filter(|part| !effect.failed() && !is_resolver(part))
        .find_map(|part| case.first_rule(&case.policy.handoff, part));
    Box::new(Judged {
        number,
        time: case.time,
        effect: effect.clone(),
        call: call.map(|call| call.record().clone()),
        decision: call.map(|call| call.decision.borrow().clone()).unwrap_or_default(),
        late: call.and_then(|call| call.ended.get()).is_some_and(|ended| ended < case.time),
        ruling,
        finding: None,
        image: process.image.clone(),
        related,
        acts,
        removes_older_file: effect.errno == 0
            && matches!(effect.action, Action::Unlink { folder: false, .. })
            && parts.iter().any(Part::is_older),
        takes_older_name: case.is_rename() && parts.first().is_some_and(Part::is_older),
        home: case
            .agent
            .places
            .get("home")
            .and_then(|homes| homes.first())
            .cloned()
            .unwrap_or_default(),
        is_by_agent: case.is_agent,
        is_by_shell: process.standing == Standing::Shell,
        unreadable: call.and_then(|call| call.text.unreadable),
        handoff: handoff.map(|rule| rule.to.clone().unwrap_or_else(|| rule.id.clone())),
    })
}

/// What could still happen that would explain the effect, and the ruling if it does.
fn hope_for(case: &Case, parts: &[Part], ruling: &Ruling) -> Option<(Hope, Ruling)> {
    let first = parts
        .first()
        .filter(|_| ruling.verdict() != Verdict::Explained && case.effect.errno == 0)?;
    let (hope, supposed) = if first.act == Act::Delete {
        (
            Hope::Rewritten(case.effect.actor.pid, first.target.clone()),
            Case { is_rewritten: true, ..*case },
        )
    } else if case.may_stand_in(first) {
        (Hope::StandsIn(first.target.clone()), Case { is_stand_in: true, ..*case })
    } else {
        return None;
    };
    let if_met = supposed.ruling(parts);
    (if_met.verdict() == Verdict::Explained).then_some((hope, if_met))
}
