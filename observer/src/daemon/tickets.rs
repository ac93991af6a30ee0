//! The tickets that a session's agents hold for commands in containers.

use anyhow::{Result, ensure};
use observer_core::{
    name::Name,
    record::{CallNumber, Cause, Gap, Mark, SECOND, Time},
};

use super::tracer::Tracer;
use crate::sensor::{Ticket, Tree};

const MAX_TICKETS: usize = 1024;
/// An engine may be slow to start a command, but not this slow.
pub const VALIDITY: Time = 60 * SECOND;

#[derive(Default)]
pub struct Tickets(Vec<Issued>);

pub struct Issued {
    ticket: Ticket,
    pub call: Option<CallNumber>,
    pub time: Time,
}

impl Tickets {
    pub fn issue(
        &mut self,
        tracer: &mut dyn Tracer,
        tree: Tree,
        call: Option<CallNumber>,
        mark: Mark,
        program: Name,
    ) -> Result<String> {
        ensure!(self.0.len() < MAX_TICKETS, "over {MAX_TICKETS} tickets in a minute");
        let ticket = tracer.invite(tree, mark, program)?;
        self.0.push(Issued { ticket, call, time: mark.time });
        Ok(String::from_utf8_lossy(&ticket).into())
    }

    /// A call whose command never showed its ticket ran somewhere else, which is a gap.
    pub fn withdraw(
        &mut self,
        tracer: &mut dyn Tracer,
        is_over: impl Fn(&Issued) -> bool,
    ) -> Vec<Gap> {
        let over = self.0.extract_if(.., |issued| is_over(issued));
        let unused = over.filter(|issued| tracer.withdraw(&issued.ticket));
        let gap = |call| {
            let detail = format!(
                "call c{call} was sent to a container, but was not seen to start on this machine"
            );
            Gap::new(Cause::RemoteCall, detail)
        };
        unused.filter_map(|issued| issued.call).map(gap).collect()
    }
}
