//! The way of one effect through the judge: owner, ruling, ledger, and out or into a hold.

use std::rc::Rc;

use super::{
    Judge,
    calls::{Call, Owner},
    case::{Case, Part},
    deciders::wants_review,
    holds::Hope,
    index::{Index, Table},
    ledger::{Age, Writer},
    lineage::{Process, Standing, Surroundings},
    table::UNREPORTED,
    verdict::{Judged, Output, Relation, Ruling, Verdict},
};
use crate::{
    name::Name,
    policy::Act,
    record::{
        Action, Address, Agent, CallNumber, Created, Doubt, Effect, Greeting, Mark, Outcome, Time,
    },
};

const MAX_OPEN_FINDINGS: usize = 64 * 1024;

pub struct Sighting {
    pub number: u64,
    pub time: Time,
    pub effect: Rc<Effect>,
    pub process: Process,
    greeting: Option<Greeting>,
}

/// What the effects of one finding share, besides their reason.
#[derive(PartialEq, Eq, Hash)]
pub enum Group {
    Call(CallNumber),
    Install(Name),
    /// What the agent started, by its arguments: a hook that runs for each call is one finding.
    Command(blake3::Hash),
    Branch(Mark),
    Process(u32),
}

impl Judge {
    pub(super) fn see(&mut self, effect: &Rc<Effect>, time: Time) {
        self.effect_count += 1;
        let actor = &effect.actor;
        let agent = actor.mark.and_then(|mark| self.agents.get(&mark.agent));
        let around = Surroundings {
            policy: &self.policy,
            calls: &self.calls,
            ledger: &self.ledger,
            agent: agent.unwrap_or(&self.nobody),
        };
        let process = self.lineage.after(effect, &around);
        if let (Action::Exec(_), Some(call)) = (&effect.action, process.owner.call()) {
            self.announce_answer(call);
        }
        let sighting = Sighting {
            number: self.effect_count,
            time,
            effect: effect.clone(),
            process,
            greeting: None,
        };
        // An answer that comes later must not excuse what ran without one.
        let is_allowed = sighting
            .process
            .owner
            .call()
            .is_none_or(|call| call.decision.borrow().outcome == Outcome::Allowed);
        let is_stream = matches!(effect.action, Action::Connect(Address::Inet(address)) if address.port() != 53)
            && !effect.datagram;
        if is_stream && is_allowed && !effect.failed() {
            self.dialing.add(sighting);
        } else {
            self.pass_on(sighting);
        }
    }

    pub(super) fn connected(&mut self, began: Time, errno: i32) {
        let Some(mut sighting) = self.dialing.take(began) else { return };
        Rc::make_mut(&mut sighting.effect).errno = errno;
        if errno == 0 { self.dialing.add(sighting) } else { self.pass_on(sighting) }
    }

    pub(super) fn greeted(&mut self, began: Time, greeting: Option<&Greeting>) {
        if let Some(sighting) = self.dialing.take(began) {
            self.pass_on(Sighting { greeting: greeting.cloned(), ..sighting });
        }
    }

    pub(super) fn pass_on(&mut self, sighting: Sighting) {
        let actor = &sighting.effect.actor;
        // With no agent in an adopted tree, waiting for one could not make its past known.
        let is_adopted = sighting.process.is_uncertain && self.latest_agent.is_none();
        if actor.mark.is_none() && !self.agents.contains_key(&actor.pid) && !is_adopted {
            self.parked.push_back(sighting);
        } else {
            self.judge(sighting);
        }
    }

    pub(super) fn judge(
        &mut self,
        Sighting { number, time, effect, mut process, greeting }: Sighting,
    ) {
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
        let agent = reporter.or(self.latest_agent.as_ref()).cloned();
        let (is_unreported, agent) =
            (agent.is_none(), agent.unwrap_or_else(|| self.nobody.clone()));
        let index = self
            .indexes
            .entry(agent.pid)
            .or_insert_with(|| Rc::new(Index::new(&self.policy, &agent)))
            .clone();
        let sighting = Sighting { number, time, effect, process, greeting };
        let is_relay = matches!(sighting.effect.action, Action::Connect(_))
            && !is_agent
            && index.has_relays
            && {
                let case = self.case(&sighting, &agent, &index);
                case.parts().iter().any(|part| case.first_rule(Table::Relay, part).is_some())
            };
        let host_names = self.host_names(&sighting, &agent, is_relay);
        let sighting = self.served(sighting, &host_names);
        let Sighting { effect, process, .. } = &sighting;
        let actor = &effect.actor;
        if let Some(file) = effect.action.file().filter(|_| effect.errno == 0)
            && self.holds.awaits(&Hope::Rewritten(actor.pid, file.path.clone()))
        {
            self.ledger.keep_older(&file.path);
        }
        let case = Case {
            host_names: &host_names,
            is_unreported,
            is_agent,
            is_relay,
            ..self.case(&sighting, &agent, &index)
        };
        let parts = case.parts();
        let mut judged = describe(&case, &parts, number, effect);
        judged.decision.provisional &= wants_review(&case, &parts, &judged.ruling);
        let hope = hope_for(&case, &parts, &judged.ruling);
        let writer = Writer {
            call: case.call().map(Call::number),
            family: case.family(),
            is_installer: process.is_installer(),
            time,
        };

        let lands_on_named = !self.holds.is_empty()
            && case.is_rename()
            && parts.last().is_some_and(|part| case.naming(part).is_some());

        // Even if all that it does is harmless: a call may have gone unrecorded.
        if matches!(process.owner, Owner::Unreported) && !is_agent {
            self.report_unannounced(&sighting, &agent);
        }
        if effect.errno == 0 {
            if !self.holds.is_empty() {
                self.settle_hopes(effect, &parts, lands_on_named);
            }
            self.update_ledger(effect, &parts, writer);
        }
        match hope {
            Some((hope @ Hope::Rewritten(pid, _), if_met)) => {
                self.holds.hold(judged, if_met, hope, pid);
            }
            Some((hope, if_met)) => self.holds.hold(judged, if_met, hope, process.branch.root),
            None => self.emit(judged),
        }
    }

    fn case<'a>(&'a self, sighting: &'a Sighting, agent: &'a Agent, index: &'a Index) -> Case<'a> {
        Case {
            policy: &self.policy,
            index,
            is_questioned: self.is_questioned,
            ledger: &self.ledger,
            refusals: &self.refusals,
            modes: &self.modes,
            hosts: &self.hosts,
            host_names: &[],
            agent,
            process: &sighting.process,
            effect: &sighting.effect,
            time: sighting.time,
            is_unreported: false,
            is_agent: false,
            is_proxy_request: matches!(sighting.greeting, Some(Greeting::ProxyRequest(_))),
            is_relay: false,
            is_rewritten: false,
            is_stand_in: false,
            is_supposed_approved: false,
            doubt: self.doubt_of(agent, &sighting.process).max(self.doubt_around(agent, sighting)),
        }
    }

    /// What no call owns may be the work of an open call that was not understood.
    fn doubt_around(&self, agent: &Agent, sighting: &Sighting) -> Option<Doubt> {
        let Owner::Nobody = sighting.process.owner else { return None };
        let began = sighting.effect.actor.mark.map_or(sighting.time, |mark| mark.time);
        let mut doubts = self.calls.open_at(agent.pid, began).filter_map(|call| call.doubt.get());
        doubts.find(|doubt| *doubt == Doubt::Calls)
    }

    fn host_names(&mut self, sighting: &Sighting, agent: &Agent, is_relay: bool) -> Vec<String> {
        let Action::Connect(Address::Inet(address)) = sighting.effect.action else { return vec![] };
        match &sighting.greeting {
            Some(Greeting::ProxyRequest(name)) if is_relay => {
                self.hosts.note_relayed(name);
                vec![name.clone()]
            }
            _ if is_relay => Vec::new(),
            greeting => {
                let is_proxy = agent.is_proxy(address, &self.hosts.of(address.ip(), None, false));
                self.hosts.of(address.ip(), greeting.as_ref(), is_proxy)
            }
        }
    }

    fn settle_hopes(&mut self, effect: &Effect, parts: &[Part], lands_on_named: bool) {
        for part in parts {
            let hope = match part.act {
                Act::Delete if lands_on_named || parts.len() == 1 => {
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

    pub(super) fn emit(&mut self, judged: Box<Judged>) {
        let Some(mut judged) = self.await_decider(judged) else { return };
        // An unannounced process has had its gap already.
        let is_news = |missing: &&str| *missing != UNREPORTED || judged.is_by_agent;
        if let Some(missing) = judged.ruling.missing.filter(is_news) {
            self.report_missing(missing);
        }
        if judged.ruling.verdict() == Verdict::Unexplained {
            let actor = judged.effect.actor;
            let group = match (&judged.call, &judged.package) {
                (Some(call), _) => Group::Call(call.number),
                (None, Some(package)) => Group::Install(package.clone()),
                (None, None) => match (
                    actor.mark,
                    judged.image.as_ref().and_then(|image| image.chain().last()?.exec()),
                ) {
                    (Some(_), Some(root)) => {
                        Group::Command(blake3::hash(&crate::shell::quote(&root.argv)))
                    }
                    (Some(mark), None) => Group::Branch(mark),
                    (None, _) => Group::Process(actor.pid),
                },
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
        let target = |part: &Part| match (case.host_names.first(), part.address) {
            (Some(name), _) => name.as_str().into(),
            (None, Some(address)) => Address::Inet(address).to_name(),
            (None, None) => part.target.clone(),
        };
        acts.extend(parts.iter().map(|part| (part.act, target(part))));
    }
    let is_resolver =
        |part: &&Part| part.address.is_some_and(|address| matches!(address.port(), 0 | 53));
    let handoff = parts
        .iter()
        .filter(|part| !effect.failed() && !is_resolver(part) && !process.is_preparing())
        .find_map(|part| case.first_rule(Table::Handoff, part));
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
        host: case.host_names.first().cloned(),
        package: process.branch.package.get().cloned(),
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
