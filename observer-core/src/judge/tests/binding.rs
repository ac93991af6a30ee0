//! Whose a process is when the call's own thread did not fork it, and when the agent is not understood.

use super::*;
use crate::record::{Doubt, Unsupported};

const SPARE_THREAD: u32 = 900;

impl World {
    fn run_on(&mut self, thread: u32, argv: &[&str]) -> u32 {
        let call = std::mem::replace(&mut self.last_call, thread);
        let child = self.run(AGENT, argv);
        self.last_call = call;
        child
    }

    fn owner_of(&mut self, pid: u32) -> Option<CallNumber> {
        let effect = self.does(pid, unlink("file"));
        self.judged(effect).call.map(|call| call.number)
    }

    fn script(&mut self, decision: Decision, interpreter: &str) -> CallNumber {
        let interpreter = Some(interpreter.into());
        self.announce(decision, Call { code: Some("1".into()), interpreter, ..Call::default() })
    }

    fn doubt(&mut self, doubt: Doubt, call: Option<CallNumber>) {
        let failure = Unsupported { agent: AGENT, doubt, call, detail: String::new() };
        self.add(Body::Unsupported(Arc::new(failure)));
    }
}

#[test]
fn a_thread_works_for_the_latest_call_that_named_it_until_that_ends() {
    let mut world = World::new();
    let [first, second] = [(); 2].map(|()| world.announce(allowed(By::Person), Call::default()));
    for (told, expected) in [
        (Body::Tick, None),
        (Body::Thread { call: first, thread: SPARE_THREAD }, Some(first)),
        (Body::Thread { call: second, thread: SPARE_THREAD }, Some(second)),
        (Body::End { call: second, ran: false }, Some(first)),
        (Body::End { call: first, ran: false }, None),
    ] {
        world.add(told);
        let child = world.run_on(SPARE_THREAD, &["cat"]);
        assert_eq!(world.owner_of(child), expected);
    }
}

#[test]
fn a_shell_with_a_waiting_calls_text_is_that_calls_whoever_starts_it() {
    let mut world = World::new();
    let command = Some("rm 'a b'".into());
    let call = world.announce(allowed(By::Unprompted), Call { command, ..Call::default() });
    let server = world.run_on(SPARE_THREAD, &["spawner"]);
    let other = world.run(server, &["bash", "-c", "rm 'a bc'"]);
    assert_eq!(world.owner_of(other), None);
    let shell = world.run(server, &["bash", "-c", "cd .\neval 'rm '\\''a b'\\'''"]);
    let remover = world.run(shell, &["rm", "a b"]);
    assert_eq!(world.owner_of(shell), Some(call));
    assert_eq!(world.reason_for(remover, unlink("a b")), Reason::Named);
    let again = world.run(server, &["bash", "-c", "rm 'a b'"]);
    assert_eq!(world.owner_of(again), None);
}

#[test]
fn an_interpreter_passes_to_each_allowed_script_and_its_children_stay() {
    let mut world = World::new();
    let first = world.script(allowed(By::Unprompted), "one");
    let interpreter = world.start(AGENT, "python3 runner.py");
    let job = world.start(interpreter, "sleep 9");
    let second = world.script(allowed(By::Unprompted), "one");
    world.script(allowed(By::Unprompted), "another");
    world.script(refused(By::Person), "one");
    let later_job = world.start(interpreter, "sleep 9");
    let owners = [interpreter, job, later_job].map(|pid| world.owner_of(pid));
    assert_eq!(owners, [second, first, second].map(Some));
}

#[test]
fn a_doubt_hides_only_the_findings_that_rest_on_it() {
    let is_unknown = |world: &mut World, pid, action| {
        let effect = world.does(pid, action);
        world.judged(effect).ruling.missing.is_some()
    };
    let mut world = World::new();
    let shell = world.unprompted("rm ~/far; ./job");
    let (remover, job) = (world.start(shell, "rm /home/ada/far"), world.start(shell, "./job"));
    world.doubt(Doubt::Decisions, None);
    assert!(is_unknown(&mut world, remover, unlink("~/far")));
    assert_eq!(world.reason_for(job, unlink("hidden")), Reason::BeyondCall);
    world.doubt(Doubt::Calls, Some(world.last_call));
    assert!(is_unknown(&mut world, job, unlink("hidden")));
    let other = world.unprompted("./job");
    assert_eq!(world.reason_for(other, unlink("other")), Reason::BeyondCall);
}
