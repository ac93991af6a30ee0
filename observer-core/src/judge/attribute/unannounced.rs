//! The gap for a command that no call announced, such as one that the person typed into the agent.

use std::time::Duration;

use crate::{
    judge::{case::AttributedEffect, outbox::UNREPORTED, process::Launchers, session::Session},
    name::Escaped,
    record::{Action, Cause, Gap, Mark},
    verdict::Output,
};

/// Later commands share one gap that names none.
const MAX_NAMED: usize = 16;
const MAX_SHOWN_BYTES: usize = 120;

/// The branches without a call that have had a gap of their own.
#[derive(Default)]
pub struct Unannounced(Vec<Mark>);

impl Unannounced {
    pub fn report(&mut self, session: &mut Session, attributed: &AttributedEffect) {
        let mark = attributed.effect.actor.mark;
        if mark.is_some_and(|mark| self.0.contains(&mark)) {
            return;
        }
        let command = match &attributed.effect.action {
            Action::Exec(exec) if self.0.len() < MAX_NAMED => {
                Launchers { policy: &attributed.index.policy, agent: &attributed.index.agent }
                    .commands_in(exec)
                    .into_iter()
                    .next()
            }
            _ => None,
        };
        let Some((mark, command)) = mark.zip(command) else {
            return session.outbox.report_missing(UNREPORTED);
        };
        self.0.push(mark);
        let shown = Escaped(command.get(..MAX_SHOWN_BYTES).unwrap_or(&command)).to_string();
        let shown = shown.replace('`', r"\u{60}");
        let more = if command.len() > MAX_SHOWN_BYTES { "…" } else { "" };
        let (began, began_at) = session.start;
        let elapsed = Duration::from_nanos(attributed.time.saturating_sub(began));
        let time = began_at.saturating_add(elapsed).unwrap_or(began_at).strftime("%F %T UTC");
        let detail = format!("no call announced `{shown}{more}`, which ran at {time}");
        session.outbox.push(Output::Gap(Gap::new(Cause::MissingRecords, detail)));
    }
}
