//! The gap for a command that no call announced, such as one that the person typed into the agent.

use std::time::Duration;

use super::{Judge, Launchers, effects::Sighting, table::UNREPORTED, verdict::Output};
use crate::{
    name::Inert,
    record::{Action, Agent, Cause, Gap},
};

/// Later commands share one gap that names none.
const MAX_NAMED: usize = 16;
const MAX_SHOWN_BYTES: usize = 120;

impl Judge {
    pub(super) fn report_unannounced(&mut self, sighting: &Sighting, agent: &Agent) {
        let mark = sighting.effect.actor.mark;
        if mark.is_some_and(|mark| self.unannounced.contains(&mark)) {
            return;
        }
        let command = match &sighting.effect.action {
            Action::Exec(exec) if self.unannounced.len() < MAX_NAMED => {
                Launchers { policy: &self.policy, agent }.commands_in(exec).into_iter().next()
            }
            _ => None,
        };
        let Some((mark, command)) = mark.zip(command) else {
            return self.report_missing(UNREPORTED);
        };
        self.unannounced.push(mark);
        let shown = Inert(command.get(..MAX_SHOWN_BYTES).unwrap_or(&command)).to_string();
        let shown = shown.replace('`', r"\u{60}");
        let more = if command.len() > MAX_SHOWN_BYTES { "…" } else { "" };
        let (began, began_at) = self.start;
        let elapsed = Duration::from_nanos(sighting.time.saturating_sub(began));
        let time = began_at.saturating_add(elapsed).unwrap_or(began_at).strftime("%F %T UTC");
        let detail = format!("no call announced `{shown}{more}`, which ran at {time}");
        self.outputs.push(Output::Gap(Gap::new(Cause::MissingRecords, detail)));
    }
}
