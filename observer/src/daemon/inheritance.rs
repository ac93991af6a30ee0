//! A conversation's refusals outlast its agent. They pass to its next session through the store.

use std::time::Duration;

use observer_core::{
    judge::Prepared,
    record::{Body, Call},
};
use tokio::time::timeout;

use super::{handle::Daemon, peer::Peer, session::Session};

/// Past this, the conversation's next call tries again.
const PATIENCE: Duration = Duration::from_millis(40);
const MAX_CONVERSATIONS: usize = 64 * 1024;

impl Daemon {
    /// Call it before a call of that conversation is added.
    pub(super) async fn inherit_refusals(&self, peer: &Peer, conversation: String) -> Option<()> {
        let (tree, agent) = peer.speaks_for()?;
        let is_new =
            |own: &&Session| !conversation.is_empty() && !own.conversations.contains(&conversation);
        let user = self.sessions().open.get(&tree).filter(is_new)?.user();
        let key = conversation.clone();
        let stored = timeout(PATIENCE, self.read(move |store| store.refusals(user, &key)))
            .await
            .ok()?
            .ok()?;
        let mut sessions = self.sessions();
        let session = sessions.open.get_mut(&tree)?;
        if session.conversations.len() >= MAX_CONVERSATIONS {
            session.conversations.clear();
        }
        if session.conversations.insert(conversation)
            && let Some((earlier, calls)) = stored
            && earlier != session.id
            && Some(&earlier) != session.roster.start.continues.as_ref()
        {
            for call in calls {
                session.add_earlier_call(call, &earlier, agent);
            }
        }
        Some(())
    }
}

impl Session {
    fn add_earlier_call(&mut self, call: Call, earlier: &str, agent: u32) {
        let number = self.roster.calls.next_number();
        let call = Call {
            number,
            agent,
            id: format!("{earlier}.c{}", call.number),
            agent_call_id: None,
            thread: None,
            interpreter: None,
            types_into: None,
            changed: Vec::new(),
            earlier_session: call.earlier_session.clone().or_else(|| Some(earlier.into())),
            ..call
        };
        self.add_call(call, Prepared::Nothing);
        self.add_now(Body::End { call: number, ran: false });
    }
}
