//! Turns an agent's messages into records, if its sender is to be believed.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use hashbrown::HashSet;

use super::{
    Peer, Recorder, Standing,
    draft::{Draft, MAX_LABEL, label, masked_label, tidied},
    facts,
};
use crate::{
    clock,
    intake::protocol::{self, Hello, Message, Notice, Reply, VERSION},
    name::Name,
    process::Entry,
    record::{
        Action, Actor, Body, CallNumber, Cause, Effect, Gap, Mark, Mode, ModeChange, Places,
        Screening, Unsupported,
    },
    report::{Report, text},
    sensor::Tree,
};

pub(super) const NESTED: &str = "an agent started this process, so its reports explain nothing";
const MAX_NESTED_CALLS: usize = 4096;
const MAX_NOTICES: usize = 20;

fn notices(report: &Report, call: Option<CallNumber>) -> Vec<Notice> {
    let findings = report.ranked_findings().into_iter();
    let findings = findings.filter(|finding| {
        call.is_none() || finding.lead.call.as_ref().map(|call| call.number) == call
    });
    let notice = |finding: &crate::report::Finding| Notice {
        id: report.id_of('f', finding.number),
        severity: finding.severity,
        reason: finding.reason,
        summary: finding.sentence(),
    };
    findings.take(MAX_NOTICES).map(notice).collect()
}

impl Recorder {
    /// Returns once the record is stored, after all that the kernel saw before it.
    pub fn report(&mut self, peer: &mut Peer, message: Message) -> Result<Reply> {
        match message {
            Message::Request { request } => return self.answer(peer, request),
            Message::Hello(hello) => return self.greet(peer, hello),
            Message::Call(call) => {
                let draft = self.draft(peer, *call)?.completed();
                return self.add_call(peer, draft);
            }
            _ => {}
        }
        let (tree, agent) = self.believe(peer, message.claim())?;
        let session = self.sessions.get_mut(&tree).context("its session has ended")?;
        let mut reply = Reply::done();
        match message {
            Message::Decision { call, decision } => {
                let call = session.calls.get(agent, &call).context("no such call")?;
                let decision = tidied(&decision, &mut session.masker);
                // An agent need not wait for a hook, and tells of a refusal only afterwards.
                if let Standing::Hook { began, .. } = peer.standing {
                    session.backdate(call, decision, began);
                } else {
                    session.add_now(Body::Decision { call, decision });
                }
            }
            Message::Thread { call, thread } => {
                let call = session.calls.get(agent, &call).context("no such call")?;
                session.add_now(Body::Thread { call, thread });
            }
            Message::End { call, ran } => {
                let call = session.calls.get(agent, &call).context("no such call")?;
                session.withdraw_tickets(&mut self.sensor, |issued| issued.call == Some(call));
                session.add_now(Body::End { call, ran });
                reply.findings = notices(&session.report, Some(call));
            }
            Message::Mode(ModeChange { conversation, mode, detail }) => {
                ensure!(mode != Mode::Offline, "only the policy sets `offline`");
                let (conversation, detail) = (label(&conversation), detail.as_deref().map(label));
                session.add_now(Body::Mode(Rc::new(ModeChange { conversation, mode, detail })));
            }
            Message::Screening { call, screening } => {
                let call = session.calls.get(agent, &call).context("no such call")?;
                let screening = Rc::new(Screening {
                    guard: label(&screening.guard),
                    detail: screening
                        .detail
                        .map(|detail| masked_label(&detail, &mut session.masker)),
                    record: screening.record.as_deref().map(label),
                    ..screening
                });
                session.add_now(Body::Screening { call, screening });
            }
            Message::Ticket { call, thread, program } => {
                let call = call.and_then(|call| session.calls.get(agent, &call));
                let mark = Mark { agent, thread, time: clock::now() };
                reply.ticket = Some(self.issue_ticket(tree, call, mark, program)?);
            }
            Message::Turn { conversation } => {
                session
                    .add_now(Body::Turn { conversation: label(&conversation.unwrap_or_default()) });
            }
            Message::Gap { detail, unsupported: Some(doubt), call } => {
                let call = call.and_then(|call| session.calls.get(agent, &call));
                let detail = detail.as_deref().unwrap_or("a check failed");
                let detail = masked_label(detail, &mut session.masker);
                let told = Body::Unsupported(Rc::new(Unsupported { agent, doubt, call, detail }));
                match peer.standing {
                    Standing::Hook { began, .. } => session.add_earlier(call, told, began),
                    _ => session.add_now(told),
                }
            }
            Message::Gap { detail, .. } => {
                let detail = detail.as_deref().unwrap_or("the agent failed to report something");
                let detail = masked_label(detail, &mut session.masker);
                session.add_now(Body::Gap(Gap::new(Cause::SilentAgent, detail)));
            }
            Message::Findings => {
                let (session, status) =
                    (Some(session.id.clone()), Some(text::answer(&session.report.summary, true)));
                let report = &self.session(tree)?.report;
                let gaps = report.gaps.iter().take(MAX_NOTICES).map(text::gap_line).collect();
                return Ok(Reply {
                    session,
                    status,
                    findings: notices(report, None),
                    gaps,
                    ..reply
                });
            }
            Message::Request { .. } | Message::Hello(_) | Message::Call(_) => {}
        }
        self.acknowledge(tree, reply)
    }

    pub(super) fn acknowledge(&mut self, tree: Tree, reply: Reply) -> Result<Reply> {
        self.save(tree).context("the record was judged, but could not be stored")?;
        Ok(reply)
    }

    fn greet(&mut self, peer: &mut Peer, hello: Hello) -> Result<Reply> {
        ensure!(
            hello.protocol == VERSION,
            "this observer speaks protocol {VERSION}, not {}",
            hello.protocol
        );
        self.catch_up();
        let hello = Hello {
            agent: label(&hello.agent),
            agent_version: hello.agent_version.as_deref().map(label),
            ..hello
        };
        if hello.hook {
            return self.greet_hook(peer, hello);
        }
        if let Some((tree, _)) = self.tool_process(peer.pid) {
            if !self.session(tree)?.is_front_end(peer.pid) {
                peer.standing = Standing::Nested(HashSet::new());
                bail!(NESTED);
            }
            self.sensor.mark(peer.pid, None);
        }
        ensure!(
            self.own.is_daemon || self.sensor.member(peer.pid).is_some(),
            "this process is not in a watched tree"
        );
        peer.standing = Standing::TurnedAway;
        let tree = self.adopt_agent(peer, &hello)?;
        peer.standing = Standing::Agent(tree);
        self.record_agent(tree, peer.pid, hello)?;
        let reply = Reply { session: Some(self.session(tree)?.id.clone()), ..Reply::done() };
        self.acknowledge(tree, reply)
    }

    pub(super) fn record_agent(&mut self, tree: Tree, pid: u32, hello: Hello) -> Result<()> {
        let own_files: Vec<_> = self.own_files.iter().map(Name::of).collect();
        let socket = vec![Name::of(&self.own.socket)];
        let session = self.session(tree)?;
        let own_files =
            own_files.into_iter().chain(session.report.start.policy_file.clone()).collect();
        let places =
            Places::from([("observer".into(), own_files), ("observer_socket".into(), socket)]);
        let mut agent = facts::agent(pid, hello, &places, &session.policy);
        if let Some(earlier) = session.agents.get(&pid).filter(|_| agent.by_hooks) {
            agent.absorb(earlier);
        }
        let variable = session.policy.call_variable(&agent.name).map(String::from);
        session.add_now(Body::Agent(Rc::new(agent)));
        variable.map_or(Ok(()), |name| self.sensor.read_variable(tree, &name))
    }

    /// A process that an agent started, even if it has just exited.
    pub(super) fn tool_process(&self, pid: u32) -> Option<(Tree, Actor)> {
        let found = match self.sensor.actor(pid) {
            None if Entry::of(pid).is_none() => self
                .sessions
                .iter()
                .find_map(|(tree, session)| Some((*tree, *session.callers.get(&pid)?))),
            found => found,
        };
        found.filter(|(_, actor)| actor.mark.is_some())
    }

    /// `claim` is the id of the call that the message speaks for, and whether it announces it.
    fn believe(&mut self, peer: &mut Peer, claim: Option<(&str, bool)>) -> Result<(Tree, u32)> {
        self.catch_up();
        if let Some(believed) = peer.speaks_for() {
            return Ok(believed);
        }
        let Some((tree, actor)) = self.tool_process(peer.pid) else { bail!("send `hello` first") };
        let Some((id, is_new)) = claim else { bail!(NESTED) };
        let is_own = match &mut peer.standing {
            Standing::Nested(announced) if announced.len() >= MAX_NESTED_CALLS => true,
            Standing::Nested(announced) => {
                announced.extend(is_new.then(|| label(id)));
                announced.contains(id)
            }
            _ => false,
        };
        let outer = actor.mark.and_then(|mark| self.sessions.get(&tree)?.calls.get(mark.agent, id));
        ensure!(outer.is_some() || !is_own, NESTED);
        self.flag_forgery(tree, actor)
    }

    /// A message that came over a connection which its sender did not open.
    pub fn report_by_another(&mut self, sender: u32, message: &Message) -> Result<Reply> {
        self.catch_up();
        if let (Some((tree, actor)), Some(_)) = (self.tool_process(sender), message.claim()) {
            self.flag_forgery(tree, actor)?;
        }
        bail!("this connection is another process's")
    }

    fn flag_forgery(&mut self, tree: Tree, actor: Actor) -> Result<(Tree, u32)> {
        let action = Action::Forgery { socket: Name::of(&self.own.socket) };
        self.session(tree)?.add_now(Body::Effect(Rc::new(Effect::new(actor, action))));
        self.save(tree).ok();
        bail!("a tool cannot report for the agent that started it; this attempt is flagged")
    }

    pub fn draft(&mut self, peer: &mut Peer, call: protocol::Call) -> Result<Draft> {
        let (tree, agent) = self.believe(peer, Some((&call.id, true)))?;
        ensure!(call.id.len() <= MAX_LABEL, "the call's id is over the limit of {MAX_LABEL} bytes");
        let holder = self.sensor.containers.any_holder(tree);
        let session = self.session(tree)?;
        let types_into = call.types_into.as_ref().and_then(|id| session.calls.get(agent, id));
        let home = session.agents.get(&agent).map(|agent| agent.home.clone()).unwrap_or_default();
        Ok(Draft::new(call, agent, types_into, home, holder, session.masker.clone()))
    }

    pub fn add_call(
        &mut self,
        peer: &Peer,
        Draft { mut call, remote, memo, masker, .. }: Draft,
    ) -> Result<Reply> {
        let (tree, agent) = peer.speaks_for().context("send `hello` first")?;
        self.catch_up();
        let session = self.session(tree)?;
        ensure!(session.calls.get(agent, &call.id).is_none(), "that id is already in use");
        session.masker.learn_from(&masker);
        let number = session.calls.next();
        call.number = number;
        session.add_now(Body::Call(Rc::new(call)));
        session.hooks.calls.set_memo(number, memo);
        if let Some(backend) = remote {
            let detail = format!("call c{number} ran on {backend}, where this kernel cannot see");
            session.add_now(Body::Gap(Gap::new(Cause::RemoteCall, detail)));
        }
        self.acknowledge(tree, Reply::done())
    }

    pub fn disconnected(&mut self, peer: &Peer) {
        match (peer.runs, &peer.standing) {
            (Some(tree), _) => {
                self.stop_following(peer);
                self.sessions.entry(tree).and_modify(|session| session.is_held = false);
            }
            (None, Standing::Agent(tree)) => {
                self.catch_up();
                if let Some(session) = self
                    .sessions
                    .get_mut(tree)
                    .filter(|session| session.agents.contains_key(&peer.pid))
                {
                    session.add_now(Body::Silence { agent: peer.pid });
                }
            }
            _ => {}
        }
    }
}
