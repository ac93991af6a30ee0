//! What a fresh judge knows when it is fed only a session that continues another.

use super::*;
use crate::record::{Doubt, Start, Unsupported};

impl World {
    /// Replaces the records with the beginning of a session that continues them.
    fn roll_over(&mut self) {
        let mut judge = Judge::default();
        for record in &self.records {
            feed(&mut judge, record);
        }
        let start = Start {
            continues: Some("earlier".into()),
            effects_before: self.effects,
            ..Start::default()
        };
        let policy = self
            .records
            .iter()
            .map(|record| &record.1)
            .find(|body| matches!(body, Body::Policy(_)));
        let bodies = [Body::Start(Arc::new(start)), policy.unwrap().clone()]
            .into_iter()
            .chain(judge.carry_over());
        self.now += 1000;
        self.records = bodies.map(|body| Record(self.now, body)).collect();
    }

    fn end(&mut self) {
        self.add(Body::End { call: self.last_call, ran: false });
    }

    fn reason_for_rm(&mut self, path: &str) -> Reason {
        let text = format!("rm {path}");
        let shell = self.unprompted(&text);
        let rm = self.start(shell, &text);
        self.reason_for(rm, unlink(path))
    }

    fn count(&self, is_wanted: impl Fn(&Body) -> bool) -> usize {
        self.records.iter().filter(|record| is_wanted(&record.1)).count()
    }
}

#[test]
fn a_refusal_stands_through_two_rollovers_unless_it_was_lifted() {
    let mut world = World::new();
    world.refuse(By::Person, "rm a b");
    world.end();
    world.refuse(By::Timeout, "rm c");
    world.add(Body::Turn { conversation: String::new() });
    world.announce(allowed(By::Person), Call { command: Some("rm b".into()), ..Call::default() });
    world.end();
    world.roll_over();
    world.roll_over();
    let reasons = ["a", "b", "c"].map(|path| world.reason_for_rm(path));
    assert_eq!(reasons, [Reason::Circumvented, Reason::Named, Reason::Named]);
}

#[test]
fn a_mode_still_binds() {
    let mut world = World::new();
    world.switch(Mode::Readonly);
    world.roll_over();
    assert_eq!(world.reason_for_rm("a"), Reason::Mode);
}

#[test]
fn a_doubt_still_stands() {
    let mut world = World::new();
    let failure =
        Unsupported { agent: AGENT, doubt: Doubt::Calls, call: None, detail: String::new() };
    world.add(Body::Unsupported(Arc::new(failure)));
    world.roll_over();
    assert_eq!(world.reason_for_rm("~/.bashrc"), Reason::Gap);
}

#[test]
fn a_live_shell_keeps_its_call_and_is_no_effect() {
    let mut world = World::new();
    let shell = world.unprompted("sleep 9; rm a");
    world.end();
    world.roll_over();
    assert!(verdicts(&world.records).is_empty());
    let rm = world.start(shell, "rm a");
    let effect = world.does(rm, unlink("a"));
    let judged = world.judged(effect);
    assert_eq!(
        (judged.ruling.reason, judged.late, judged.call.unwrap().number),
        (Reason::Named, true, 1)
    );
}

#[test]
fn a_job_whose_shell_has_exited_keeps_its_call() {
    let mut world = World::new();
    let shell = world.unprompted("./job &");
    let job = world.start(shell, "./job");
    world.add(Body::Exit { pid: shell });
    world.end();
    world.roll_over();
    assert_eq!(world.reason_for(job, write("a")), Reason::Routine);
    world.roll_over();
    assert_eq!(world.reason_for(job, unlink("data")), Reason::BeyondCall);
}

#[test]
fn a_service_still_serves() {
    let mut world = World::new();
    let server = world.start(AGENT, "notes-server --stdio");
    world.roll_over();
    assert_eq!(world.reason_for(server, write("~/notes")), Reason::NoCall);
    let service = vec!["notes-server".into(), "--stdio".into()];
    let writes = vec![file("~/notes").path];
    world.announce(allowed(By::Unprompted), Call { writes, service, ..Call::default() });
    assert_eq!(world.reason_for(server, write("~/notes")), Reason::Named);
}

#[test]
fn what_has_ended_is_left_behind() {
    let mut world = World::new();
    let shell = world.unprompted("true");
    world.add(Body::Exit { pid: shell });
    world.end();
    world.add(Body::Agent(Arc::new(Agent { pid: 900, ..Agent::default() })));
    world.add(Body::Exit { pid: 900 });
    world.roll_over();
    assert!(matches!(&world.records[2..], [Record(_, Body::Agent(agent))] if agent.pid == AGENT));
}

#[test]
fn too_much_to_carry_is_cut_with_a_gap() {
    let mut world = World::new();
    for number in 0..5000 {
        world.conversation = number.to_string();
        world.switch(Mode::Plan);
    }
    world.roll_over();
    assert_eq!(world.count(|body| matches!(body, Body::Mode(_))), 4096);
    assert_eq!(world.count(|body| matches!(body, Body::Gap(_))), 1);
}
