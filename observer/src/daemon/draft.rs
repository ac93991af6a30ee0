//! A call on its way to being a record. Completing it parses the command and looks at the file
//! system, and needs nothing of the session, so it is done on another thread.

use observer_core::{
    judge::{Prepared, read_command},
    name::Name,
    protocol,
    record::{Call, CallNumber, Grammar, Skipped},
    secrets::Masker,
    shell::{MAX_TEXT, Script},
};

use super::{
    facts::{self, Surroundings},
    labels::{label, tidied},
    trial,
};
use crate::system::process;

const MAX_NAMED_PATHS: usize = 4096;

pub struct Draft {
    pub(super) call: Call,
    pub(super) script: Prepared,
    pub(super) remote: Option<String>,
    pub(super) memo: String,
    masker: Masker,
    around: Surroundings,
    pub(super) skipped: Vec<Skipped>,
    /// Why its paths could not be looked up.
    pub(super) failure: Option<anyhow::Error>,
}

impl Draft {
    pub(super) fn new(
        call: protocol::Call,
        agent: u32,
        types_into: Option<CallNumber>,
        around: Surroundings,
        masker: Masker,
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
            grammar: Grammar::Extended,
            decision: tidied(&call.decision, &masker),
            id: call.id,
            ..Call::default()
        };
        let memo = label(&call.memo);
        Self {
            call: record,
            script: Prepared::Nothing,
            memo,
            remote: call.remote.as_deref().map(label),
            masker,
            around,
            skipped: Vec::new(),
            failure: None,
        }
    }

    pub fn is_slow_to_parse(&self) -> bool {
        self.call
            .command
            .iter()
            .chain(&self.call.code)
            .any(|text| text.len() > trial::HARMLESS_BYTES)
    }

    pub fn completed(mut self) -> Self {
        let call = &mut self.call;
        self.masker.mask_texts_of(call);
        // With `--as-call` the text is the user's own, and a child of ours would join the tree.
        let needs_trial = !call.cut && call.agent != std::process::id();
        call.too_intricate =
            needs_trial && call.command.as_ref().is_some_and(|text| !trial::is_affordable(text));
        let located = facts::locate_folder(call, &self.around.helper);
        let (parsed, nothing) = (read_command(call, &self.around.agent.home), Script::default());
        let script = parsed.as_ref().unwrap_or(&nothing);
        match located.and_then(|()| facts::locate_and_look(call, script, &self.around, false)) {
            Ok(skipped) => self.skipped = skipped,
            Err(error) => self.failure = Some(error),
        }
        self.script = Prepared::Script(parsed);
        let cwd = call.cwd.clone();
        self.masker.mask_paths_of(call);
        // The script holds paths below its directory, which must match those of the effects.
        if call.cwd != cwd {
            self.script = Prepared::Script(read_command(call, &self.around.agent.home));
        }
        self
    }
}
