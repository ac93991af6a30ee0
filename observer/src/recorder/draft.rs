//! A call on its way to being a record. The slow part needs nothing of the recorder, so that a
//! long command can be read on another thread.

use super::facts;
use crate::{
    intake::protocol,
    name::Name,
    process,
    record::{Call, CallNumber, Decision, Outcome},
    secrets::Masker,
    shell::{MAX_TEXT, trial},
};

pub const MAX_LABEL: usize = 256;
const MAX_NAMED_PATHS: usize = 4096;

pub struct Draft {
    pub(super) call: Call,
    pub(super) remote: Option<String>,
    pub(super) memo: String,
    pub(super) masker: Masker,
    home: Name,
    /// A process in the session's container.
    holder: Option<u32>,
}

pub fn label(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LABEL)].into()
}

/// An agent's free text may quote a command.
pub fn masked_label(text: &str, masker: &mut Masker) -> String {
    let mut text = Name::from(&text[..text.floor_char_boundary(16 * MAX_LABEL)]);
    masker.mask(&mut text);
    label(&String::from_utf8_lossy(&text))
}

pub fn tidied(decision: &Decision, masker: &mut Masker) -> Decision {
    Decision {
        detail: decision.detail.as_deref().map(|detail| masked_label(detail, masker)),
        if_run: decision
            .if_run
            .filter(|_| matches!(decision.outcome, Outcome::Pending | Outcome::Unknown)),
        ..*decision
    }
}

impl Draft {
    pub(super) fn new(
        call: protocol::Call,
        agent: u32,
        types_into: Option<CallNumber>,
        home: Name,
        holder: Option<u32>,
        mut masker: Masker,
    ) -> Self {
        let is_too_long = call.command.iter().chain(&call.code).any(|text| text.len() > MAX_TEXT);
        let cut = |text: Name| if text.len() > MAX_TEXT { text[..MAX_TEXT].into() } else { text };
        let record = Call {
            agent,
            thread: call.thread,
            conversation: label(&call.conversation.unwrap_or_default()),
            parent_conversation: call.parent_conversation.as_deref().map(label),
            agent_call_id: call.agent_call_id.as_deref().map(label),
            platform: call.platform.as_deref().map(label),
            sender: call.sender.as_deref().map(label),
            container: call.container.as_deref().map(label),
            home: call.home.filter(|home| home.starts_with(b"/")),
            tool: label(&call.tool),
            cwd: call
                .cwd
                .filter(|cwd| cwd.starts_with(b"/"))
                .or_else(|| process::cwd(agent))
                .unwrap_or("/".into()),
            command: call.command.map(cut),
            code: call.code.map(cut),
            cut: call.cut || is_too_long,
            reads: call.reads.into_iter().take(MAX_NAMED_PATHS).collect(),
            writes: call.writes.into_iter().take(MAX_NAMED_PATHS).collect(),
            deletes: call.deletes.into_iter().take(MAX_NAMED_PATHS).collect(),
            urls: call.urls.into_iter().take(MAX_NAMED_PATHS).collect(),
            service: call.service,
            any_service: call.any_service,
            interpreter: call.interpreter.as_deref().map(label),
            types_into,
            decision: tidied(&call.decision, &mut masker),
            id: call.id,
            ..Call::default()
        };
        let memo = label(&call.memo);
        Self { call: record, memo, remote: call.remote.as_deref().map(label), masker, home, holder }
    }

    pub fn is_laborious(&self) -> bool {
        self.call
            .command
            .iter()
            .chain(&self.call.code)
            .any(|text| text.len() > trial::HARMLESS_BYTES)
    }

    pub fn completed(mut self) -> Self {
        let call = &mut self.call;
        call.command
            .iter_mut()
            .chain(&mut call.code)
            .chain(&mut call.urls)
            .for_each(|text| self.masker.mask(text));
        self.masker.mask_argv(&mut call.service);
        // With `--as-call` the text is the user's own, and a child of ours would join the tree.
        let needs_trial = !call.cut && call.agent != std::process::id();
        call.too_intricate =
            needs_trial && call.command.as_ref().is_some_and(|text| !trial::is_affordable(text));
        facts::complete(call, &self.home, self.holder);
        let paths = call.writes.iter_mut().chain(&mut call.deletes).chain(&mut call.repositories);
        paths
            .chain(&mut call.reads)
            .chain([&mut call.cwd])
            .for_each(|path| self.masker.mask_path(path));
        self
    }
}
