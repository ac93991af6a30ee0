//! One run of a hook: a payload in, messages out.

use std::{
    collections::HashMap,
    io::{Read, Write},
    time::Duration,
};

use anyhow::{Context, Result};
use observer_core::{
    name::Name,
    protocol::{Call, Message, Unsettled},
    record::{By, Decision, Outcome},
    shell::MAX_TEXT,
};

use serde_json::json;

use super::{
    adapter::{Adapter, TURN_EVENT},
    assumptions,
    mismatch::Mismatch,
    payload::Payload,
    settings::Settings,
    transcript::{Entry, Transcript},
};
use crate::{adapters::hello::hello, client::Client, system::caller::Caller};

const MAX_PAYLOAD: u64 = 64 << 20;
/// How long to wait for one reply. It leaves time to report the failure.
const PATIENCE: Duration = Duration::from_millis(700);
const BYPASS: &str = "bypassPermissions";
/// In this mode a model reviews some calls, and which is told only after they have run.
const AUTO: &str = "auto";

struct Hook<'a> {
    adapter: &'a dyn Adapter,
    caller: Caller,
    payload: Payload,
    observer: Client,
    unsettled: Vec<Unsettled>,
}

/// A call's memo is its subject, and then perhaps the id of the script that made it.
fn read_memo(call: &Unsettled) -> (&str, Option<&str>) {
    call.memo.split_once(' ').map_or((&call.memo, None), |(subject, id)| (subject, Some(id)))
}

/// What the transcript says since the call was last asked for: an item for each sign of its end.
fn results(adapter: &dyn Adapter, transcript: &Transcript, call: &str) -> Vec<Option<Decision>> {
    let result = |entry| match entry {
        Entry::Finished { decision } => Some(decision),
        Entry::Asked { .. } => None,
    };
    adapter.entries(transcript, call).into_iter().map_while(result).collect()
}

pub fn run(adapter: &dyn Adapter, input: impl Read, output: impl Write) -> Result<()> {
    // All of it, so that the agent never writes to a closed pipe.
    let mut text = Vec::new();
    input.take(MAX_PAYLOAD).read_to_end(&mut text)?;
    let observer = Client::to_daemon()?.context("no observer is listening")?;
    observer.set_patience(PATIENCE)?;
    let ((payload, mismatches), parsed) = match serde_json::from_slice(&text) {
        Ok(fields) => (assumptions::read(adapter, fields), Ok(())),
        Err(_) if text.trim_ascii_start().first().is_some_and(|first| *first != b'{') => {
            let mismatch = Mismatch::of_calls("a hook's input is not a JSON object");
            ((Payload::default(), vec![mismatch]), Ok(()))
        }
        // It was cut short, or the model's own input is nested too deeply.
        Err(error) => (Default::default(), Err(error).context("its input")),
    };
    let mut hook = Hook { adapter, caller: Caller::find()?, payload, observer, unsettled: vec![] };
    hook.greet().and(parsed).and_then(|()| hook.report(mismatches, output)).inspect_err(|error| {
        let detail = Some(format!("a hook failed: {error:#}"));
        hook.send(&Message::Gap { detail, unsupported: None, call: None }).ok();
    })
}

impl Hook<'_> {
    fn send(&mut self, message: &Message) -> Result<()> {
        self.observer.send(message).map(drop)
    }

    fn greet(&mut self) -> Result<()> {
        let mut hello = hello(self.adapter.name(), &self.caller);
        hello.hook = true;
        // Input that names no event has a gap of its own.
        hello.midway = !self.payload.is_start() && !self.payload.hook_event_name.is_empty();
        hello.places.insert("agent_home".into(), vec![Name::of(self.adapter.home(&self.caller))]);
        self.adapter.introduce(&mut hello, &self.caller, &self.payload);
        self.unsettled = self.observer.send(&Message::Hello(hello))?.unsettled;
        Ok(())
    }

    fn report_mismatch(
        &mut self,
        Mismatch { doubt, detail }: Mismatch,
        call: Option<&str>,
    ) -> Result<()> {
        let call = call.map(String::from);
        self.send(&Message::Gap { detail: Some(detail), unsupported: Some(doubt), call })
    }

    fn report(&mut self, mut mismatches: Vec<Mismatch>, mut output: impl Write) -> Result<()> {
        let event = self.payload.hook_event_name.clone();
        if event != "PreToolUse"
            && let Some(mismatch) = mismatches.drain(..).reduce(|first, later| first.and(&later))
        {
            self.report_mismatch(mismatch, None)?;
        }
        if event.starts_with("PostToolUse")
            && let Some(call) = self.take(&self.payload.tool_use_id.clone())
        {
            let reply = self.observer.send(&Message::End { call: call.id, ran: true })?;
            if let Some(notice) = reply.notice {
                let added = json!({"hookEventName": event, "additionalContext": notice});
                writeln!(output, "{}", json!({"hookSpecificOutput": added}))?;
            }
        }
        self.settle()?;
        match &*event {
            "PreToolUse" if !self.payload.review_only => self.announce(mismatches),
            "PermissionRequest" => self.note_prompt(),
            TURN_EVENT if self.payload.is_persons_message() => self.begin_turn(),
            "Stop" if !self.hears_of_turns() => self.begin_turn(),
            _ => Ok(()),
        }
    }

    fn hears_of_turns(&self) -> bool {
        let settings = Settings::read(self.adapter.hooks_file(&self.caller));
        settings.is_ok_and(|settings| settings.program(self.adapter, TURN_EVENT).is_some())
    }

    fn begin_turn(&mut self) -> Result<()> {
        self.send(&Message::Turn { conversation: Some(self.payload.session_id.clone()) })
    }

    fn take(&mut self, agent_call_id: &str) -> Option<Unsettled> {
        let at = self.unsettled.iter().rposition(|call| call.agent_call_id == agent_call_id)?;
        Some(self.unsettled.remove(at))
    }

    /// Ends the calls that have no hook of their own to do it, refused ones among them.
    fn settle(&mut self) -> Result<()> {
        let (mut transcripts, mut calls) = (HashMap::new(), std::mem::take(&mut self.unsettled));
        let scripts: Vec<_> =
            calls.iter().map(|call| read_memo(call).1.map(String::from)).collect();
        for (call, script) in calls.iter_mut().zip(&scripts) {
            let transcript = transcripts.entry(call.conversation.clone()).or_insert_with(|| {
                let file = self.adapter.transcript(&self.payload, &call.conversation);
                Transcript::read(file.as_deref())
            });
            if call.lacks_decider {
                self.tell_decider(call, transcript)?;
                continue;
            }
            let is_alone = scripts.iter().filter(|other| *other == script).count() == 1;
            let results = self.results_of(call, transcript, is_alone);
            let has_just_ended = !results.is_empty() && !call.ended;
            let mut decisions = results.into_iter().flatten();
            let refusal = decisions.find(|decision| decision.outcome == Outcome::Refused);
            let is_explained = refusal.is_some();
            if let Some(decision) = refusal {
                self.send(&Message::Decision { call: call.id.clone(), decision })?;
            }
            if has_just_ended {
                self.send(&Message::End { call: call.id.clone(), ran: false })?;
                call.ended = true;
            }
            if !is_explained && let Err(mismatch) = self.check(call, transcript) {
                self.report_mismatch(mismatch, Some(&call.id))?;
            }
        }
        self.unsettled = calls;
        Ok(())
    }

    /// The signs of a call's end, the most telling first.
    fn results_of(
        &self,
        call: &Unsettled,
        transcript: &Transcript,
        is_alone_in_script: bool,
    ) -> Vec<Option<Decision>> {
        let own = results(self.adapter, transcript, &call.agent_call_id);
        // A script's error names no call. The person's refusal is also recorded under the call's id.
        let is_about_it = |refusal: &Decision| {
            is_alone_in_script && (refusal.by != By::Person || own.iter().any(Option::is_some))
        };
        let of_script = read_memo(call).1.map(|id| results(self.adapter, transcript, id));
        let of_script = of_script.into_iter().flatten().map(|result| result.filter(is_about_it));
        let told = self.payload.tool_calls.iter();
        let told = told.filter(|told| told.tool_use_id == call.agent_call_id);
        let told = told.map(|told| self.adapter.refusal_in(told.tool_response.as_str()?));
        of_script.chain(own.iter().cloned()).chain(told).collect()
    }

    fn check(&self, call: &Unsettled, transcript: &Transcript) -> Result<(), Mismatch> {
        let id = &call.agent_call_id;
        // By the end of a turn, a call that is mentioned at all has been written down in full.
        if self.payload.hook_event_name == "Stop"
            && transcript.mentioning(id).next().is_some()
            && !transcript.mentioning(id).any(|line| self.adapter.is_about(&line, id))
        {
            return Err(Mismatch::of_decisions(
                "the transcript's lines about a call cannot be read",
            ));
        }
        if call.ended { self.adapter.check_transcript(transcript, id) } else { Ok(()) }
    }

    /// The call has run, so the transcript can only add whether a model let it.
    fn tell_decider(&mut self, call: &Unsettled, transcript: &Transcript) -> Result<()> {
        let results = results(self.adapter, transcript, &call.agent_call_id);
        let Some(recorded) = results.into_iter().next() else { return Ok(()) };
        let reviewed =
            recorded.filter(|own| (own.outcome, own.by) == (Outcome::Allowed, By::Model));
        if let Err(mismatch) = self.adapter.check_transcript(transcript, &call.agent_call_id) {
            self.report_mismatch(mismatch, Some(&call.id))?;
        }
        let decision = reviewed.unwrap_or(Decision::new(Outcome::Allowed, By::Unknown));
        self.send(&Message::Decision { call: call.id.clone(), decision })
    }

    fn announce(&mut self, mut mismatches: Vec<Mismatch>) -> Result<()> {
        let payload = &self.payload;
        let by = if payload.permission_mode == BYPASS { By::Bypass } else { By::Unknown };
        let provisional = payload.permission_mode == AUTO;
        let script = self.adapter.script_of(payload).map(|id| format!(" {id}"));
        let session = payload.session_id.clone();
        let mut call = Call {
            // Models reuse their ids.
            id: format!("{:016x}", fastrand::u64(..)),
            memo: payload.subject() + &script.unwrap_or_default(),
            tool: payload.tool_name.clone(),
            agent_call_id: Some(payload.tool_use_id.clone()),
            parent_conversation: payload.agent_id.as_ref().map(|_| session.clone()),
            conversation: payload.agent_id.clone().or(Some(session)),
            cwd: payload.cwd.is_absolute().then(|| Name::of(&payload.cwd)),
            decision: Decision { if_run: Some(by), provisional, ..Decision::default() },
            ..Call::default()
        };
        if payload.tool_name.starts_with("mcp__") {
            payload.describe_served(&mut call);
        } else {
            mismatches.extend(self.adapter.describe(&mut call, payload).err());
        }
        if let Some(command) = call.command.as_mut().filter(|command| command.len() > MAX_TEXT) {
            (*command, call.cut) = (command[..MAX_TEXT].into(), true);
        }
        let id = call.id.clone();
        self.send(&Message::Call(Box::new(call)))?;
        mismatches
            .into_iter()
            .reduce(|first, later| first.and(&later))
            .map_or(Ok(()), |one| self.report_mismatch(one, Some(&id)))
    }

    /// A prompt for one of two identical calls says nothing of either.
    fn note_prompt(&mut self) -> Result<()> {
        let subject = self.payload.subject();
        let is_asked = |call: &&Unsettled| !call.ended && read_memo(call).0 == subject;
        let [call] = self.unsettled.iter().filter(is_asked).collect::<Vec<_>>()[..] else {
            return Ok(());
        };
        let pending = Decision::new(Outcome::Pending, By::Unknown);
        let id = call.id.clone();
        let asks_only_person = self.adapter.asks_only_person(&self.caller, &self.payload);
        let decision = if matches!(asks_only_person, Ok(true)) {
            Decision { if_run: Some(By::Person), ..pending }
        } else {
            let pending = pending.noting("a hook or a reviewer may answer its prompts");
            Decision { if_run: Some(By::Unknown), ..pending }
        };
        self.send(&Message::Decision { call: id.clone(), decision })?;
        asks_only_person.map(drop).or_else(|mismatch| self.report_mismatch(mismatch, Some(&id)))
    }
}
