//! The tickets that a session's agents hold for commands in containers.

use anyhow::{Result, ensure};

use super::{Recorder, session::Session};
use crate::{
    clock,
    name::Name,
    record::{Body, CallNumber, Cause, Gap, Mark, SECOND, Time},
    sensor::{Sensor, Ticket, Tree},
};

const MAX_TICKETS: usize = 1024;
/// An engine may be slow to start a command, but not this slow.
pub const VALIDITY: Time = 60 * SECOND;

pub struct Issued {
    ticket: Ticket,
    pub call: Option<CallNumber>,
    pub time: Time,
}

impl Recorder {
    pub(super) fn issue_ticket(
        &mut self,
        tree: Tree,
        call: Option<CallNumber>,
        mark: Mark,
        program: Name,
    ) -> Result<String> {
        ensure!(
            self.session(tree)?.tickets.len() < MAX_TICKETS,
            "over {MAX_TICKETS} tickets in a minute"
        );
        let ticket = self.sensor.containers.invite(tree, mark, program)?;
        self.session(tree)?.tickets.push(Issued { ticket, call, time: clock::now() });
        Ok(String::from_utf8_lossy(&ticket).into())
    }
}

impl Session {
    /// A call whose command never showed its ticket ran somewhere else.
    pub fn withdraw_tickets(&mut self, sensor: &mut Sensor, is_over: impl Fn(&Issued) -> bool) {
        for issued in self.tickets.extract_if(.., |issued| is_over(issued)).collect::<Vec<_>>() {
            if let (true, Some(call)) = (sensor.containers.withdraw(&issued.ticket), issued.call) {
                let detail = format!(
                    "call c{call} was sent to a container, but was not seen to start on this machine"
                );
                self.add_now(Body::Gap(Gap::new(Cause::RemoteCall, detail)));
            }
        }
    }
}
