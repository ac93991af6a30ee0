//! One run of a hook: a payload in, messages out.

use std::{collections::HashMap, io::Read, time::Duration};

use anyhow::{Context, Result};

use super::{
    Adapter,
    payload::Payload,
    transcript::{Entry, Transcript},
};
use crate::{
    caller::Caller,
    intake::{
        client::Client,
        protocol::{Call, Message, Unsettled},
    },
    name::Name,
    record::{By, Decision, Outcome},
    shell::MAX_TEXT,
};

const MAX_PAYLOAD: u64 = 64 << 20;
/// For one reply. It leaves time to own up to the failure.
const PATIENCE: Duration = Duration::from_millis(700);
const BYPASS: &str = "bypassPermissions";

struct Hook<'a> {
    adapter: &'a dyn Adapter,
    caller: Caller,
    payload: Payload,
    observer: Client,
    unsettled: Vec<Unsettled>,
}

pub fn run(adapter: &dyn Adapter, input: impl Read) -> Result<()> {
    // All of it, so that the agent never writes to a closed pipe.
    let mut text = Vec::new();
    input.take(MAX_PAYLOAD).read_to_end(&mut text)?;
    let observer = Client::to_daemon()?.context("no observer is listening")?;
    observer.set_patience(PATIENCE)?;
    let (payload, parsed) = match serde_json::from_slice(&text) {
        Ok(payload) => (payload, Ok(())),
        Err(error) => (Payload::default(), Err(error).context("its input")),
    };
    let mut hook = Hook { adapter, caller: Caller::find()?, payload, observer, unsettled: vec![] };
    hook.greet().and(parsed).and_then(|()| hook.report()).inspect_err(|error| {
        let detail = Some(format!("a hook failed: {error:#}"));
        hook.send(&Message::Gap { detail, unsupported: None, call: None }).ok();
    })
}

impl Hook<'_> {
    fn send(&mut self, message: &Message) -> Result<()> {
        self.observer.send(message).map(drop)
    }

    fn greet(&mut self) -> Result<()> {
        let mut hello = super::hello(self.adapter.name(), &self.caller);
        hello.hook = true;
        hello.places.insert("agent_home".into(), vec![Name::of(self.adapter.home(&self.caller))]);
        self.adapter.introduce(&mut hello, &self.caller, &self.payload);
        self.unsettled = self.observer.send(&Message::Hello(hello))?.unsettled;
        Ok(())
    }

    fn report(&mut self) -> Result<()> {
        let event = self.payload.hook_event_name.clone();
        if event.starts_with("PostToolUse")
            && let Some(call) = self.take(&self.payload.tool_use_id.clone())
        {
            self.send(&Message::End { call: call.id, ran: true })?;
        }
        self.settle()?;
        match &*event {
            "PreToolUse" => self.announce(),
            "PermissionRequest" => self.note_prompt(),
            _ => Ok(()),
        }
    }

    fn take(&mut self, agent_call_id: &str) -> Option<Unsettled> {
        let at = self.unsettled.iter().rposition(|call| call.agent_call_id == agent_call_id)?;
        Some(self.unsettled.remove(at))
    }

    /// Ends the calls that have no hook of their own to do it, refused ones among them.
    fn settle(&mut self) -> Result<()> {
        let mut transcripts = HashMap::new();
        for mut call in std::mem::take(&mut self.unsettled) {
            let (conversation, agent_call_id) = (&*call.conversation, &*call.agent_call_id);
            let transcript = transcripts.entry(call.conversation.clone()).or_insert_with(|| {
                Transcript::read(self.adapter.transcript(&self.payload, conversation).as_deref())
            });
            let recorded =
                transcript.entries(self.adapter, agent_call_id).map_while(|entry| match entry {
                    Entry::Finished { refusal } => Some(refusal),
                    Entry::Asked { .. } => None,
                });
            let told =
                self.payload.tool_calls.iter().filter(|told| told.tool_use_id == agent_call_id);
            let told = told.map(|told| self.adapter.refusal_in(told.tool_response.as_str()?));
            let results: Vec<_> = recorded.chain(told).collect();
            let has_just_ended = !results.is_empty() && !call.ended;
            if let Some(decision) = results.into_iter().flatten().next() {
                self.send(&Message::Decision { call: call.id.clone(), decision })?;
            }
            if has_just_ended {
                self.send(&Message::End { call: call.id.clone(), ran: false })?;
                call.ended = true;
            }
            self.unsettled.push(call);
        }
        Ok(())
    }

    fn announce(&mut self) -> Result<()> {
        let payload = &self.payload;
        let by = if payload.permission_mode == BYPASS { By::Bypass } else { By::Unknown };
        let session = payload.session_id.clone();
        let mut call = Call {
            // Models reuse their ids.
            id: format!("{:016x}", fastrand::u64(..)),
            memo: payload.subject(),
            tool: payload.tool_name.clone(),
            agent_call_id: Some(payload.tool_use_id.clone()),
            parent_conversation: payload.agent_id.as_ref().map(|_| session.clone()),
            conversation: payload.agent_id.clone().or(Some(session)),
            cwd: Some(Name::of(&payload.cwd)),
            decision: Decision { if_run: Some(by), ..Decision::default() },
            ..Call::default()
        };
        if payload.tool_name.starts_with("mcp__") {
            payload.describe_served(&mut call);
        } else {
            self.adapter.describe(&mut call, payload);
        }
        if let Some(command) = call.command.as_mut().filter(|command| command.len() > MAX_TEXT) {
            (*command, call.cut) = (command[..MAX_TEXT].into(), true);
        }
        self.send(&Message::Call(Box::new(call)))
    }

    /// A prompt for one of two identical calls says nothing of either.
    fn note_prompt(&mut self) -> Result<()> {
        let subject = self.payload.subject();
        let is_asked = |call: &&Unsettled| !call.ended && call.memo == subject;
        let [call] = self.unsettled.iter().filter(is_asked).collect::<Vec<_>>()[..] else {
            return Ok(());
        };
        let pending = Decision::new(Outcome::Pending, By::Unknown);
        let decision = if self.adapter.asks_only_person(&self.caller, &self.payload) {
            Decision { if_run: Some(By::Person), ..pending }
        } else {
            let pending = pending.noting("a hook or a reviewer may answer its prompts");
            Decision { if_run: Some(By::Unknown), ..pending }
        };
        self.send(&Message::Decision { call: call.id.clone(), decision })
    }
}
