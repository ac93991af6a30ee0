//! The messages of `docs/protocol.md`.

use serde::{Deserialize, Serialize};

use crate::{
    hint::{Hint, hints},
    name::{Escaped, Name},
    record::{Decision, Doubt, ModeChange, Places, Reason, Screening, Severity},
};

pub const VERSION: u32 = 1;
pub const MAX_LINE: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Message {
    Hello(Hello),
    Call(Box<Call>),
    Decision {
        call: String,
        #[serde(flatten)]
        decision: Decision,
    },
    Thread {
        call: String,
        thread: u32,
    },
    End {
        call: String,
        #[serde(default)]
        ran: bool,
    },
    Turn {
        conversation: Option<String>,
    },
    Mode(ModeChange),
    Screening {
        call: String,
        #[serde(flatten)]
        screening: Screening,
    },
    Ticket {
        call: Option<String>,
        thread: u32,
        program: Name,
    },
    Gap {
        detail: Option<String>,
        /// The sender does not understand its agent.
        unsupported: Option<Doubt>,
        call: Option<String>,
    },
    Findings {
        /// Asks again for what the reply to this call's `end` would have had.
        call: Option<String>,
    },
    Request {
        request: serde_json::Value,
    },
}

impl Message {
    /// The id of the call that it speaks for, and whether it announces that call.
    pub fn claim(&self) -> Option<(&str, bool)> {
        match self {
            Self::Call(call) => Some((&call.id, true)),
            Self::Decision { call, .. }
            | Self::Thread { call, .. }
            | Self::End { call, .. }
            | Self::Screening { call, .. }
            | Self::Ticket { call: Some(call), .. } => Some((call, false)),
            _ => None,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    /// The sender knows already that it does not understand its agent.
    pub unsupported: Option<Doubt>,
    pub agent: String,
    pub agent_version: Option<String>,
    #[serde(default)]
    pub hook: bool,
    /// The hook is not the one with which its agent starts.
    #[serde(default)]
    pub midway: bool,
    #[serde(default)]
    pub places: Places,
    #[serde(default)]
    pub proxies: Vec<String>,
    #[serde(default)]
    pub endpoints: Vec<String>,
    #[serde(default)]
    pub models: Vec<String>,
    #[serde(default)]
    pub disabled_toolsets: Vec<String>,
}

impl Hello {
    pub fn home(&self) -> Option<&Name> {
        self.places.get("home")?.first()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub tool: String,
    pub agent_call_id: Option<String>,
    pub conversation: Option<String>,
    pub parent_conversation: Option<String>,
    pub platform: Option<String>,
    pub sender: Option<String>,
    pub thread: Option<u32>,
    pub cwd: Option<Name>,
    pub container: Option<String>,
    pub home: Option<Name>,
    pub command: Option<Name>,
    pub code: Option<Name>,
    #[serde(default)]
    pub cut: bool,
    #[serde(default)]
    pub reads: Vec<Name>,
    #[serde(default)]
    pub writes: Vec<Name>,
    #[serde(default)]
    pub deletes: Vec<Name>,
    #[serde(default)]
    pub urls: Vec<Name>,
    #[serde(default)]
    pub service: Vec<Name>,
    #[serde(default)]
    pub any_service: bool,
    pub interpreter: Option<String>,
    pub types_into: Option<String>,
    pub remote: Option<String>,
    #[serde(default)]
    pub memo: String,
    #[serde(flatten)]
    pub decision: Decision,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What a person can do about the error.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Notice>,
    /// To an `end`: its findings are not known yet, which is not to say that it has none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub judging: bool,
    /// To an `end`, if the policy says `notify`: what to add to the call's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsettled: Vec<Unsettled>,
    /// To a request of the observer's own commands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<serde_json::Value>,
}

/// A call that is open, or that ended with no word of whether it was allowed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unsettled {
    pub id: String,
    pub agent_call_id: String,
    pub conversation: String,
    pub memo: String,
    pub ended: bool,
    /// It ran under a `provisional` decision.
    #[serde(default)]
    pub lacks_decider: bool,
}

/// What an agent's own telemetry says of the call with this `agent_call_id`.
pub enum Telemetry {
    Decision { call: String, decision: Decision },
    NotUnderstood { call: Option<String>, doubt: Doubt, detail: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    pub severity: Severity,
    pub reason: Reason,
    pub summary: String,
    /// It destroyed content.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost: bool,
}

impl Reply {
    pub fn done() -> Self {
        Self { ok: true, ..Self::default() }
    }

    pub fn refusal(error: &anyhow::Error) -> Self {
        let hints = hints(error).map(String::from).collect();
        Self {
            error: Some(format!("{error:#}").chars().take(500).collect()),
            hints,
            ..Self::default()
        }
    }

    /// Undoes [`Self::refusal`]. The error is safe to print.
    pub fn into_result(self) -> anyhow::Result<Self> {
        if self.ok {
            return Ok(self);
        }
        let error = anyhow::anyhow!("{}", Escaped(self.error.unwrap_or_default()));
        Err(self.hints.iter().fold(error, |error, hint| error.hint(Escaped(hint).to_string())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_its_hint_across_the_socket() {
        let sent = Reply::refusal(&anyhow::anyhow!("no room").hint("Free\x1b some."));
        let received: Reply = serde_json::from_slice(&serde_json::to_vec(&sent).unwrap()).unwrap();
        let error = received.into_result().err().unwrap();
        assert_eq!(format!("{error:#}"), "no room");
        assert_eq!(hints(&error).collect::<Vec<_>>(), [r"Free\u{1b} some."]);
    }
}
