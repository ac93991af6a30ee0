//! Modes, offline sessions, and the agent's own installs and services.

use super::*;
use crate::record::Severity;

#[test]
fn a_mode_binds_its_own_conversation_from_that_moment() {
    let mut world = World::new();
    let job = world.approved("./job");
    assert_eq!(world.reason_for(job, write("a")), Reason::Routine);
    world.switch(Mode::Readonly);
    assert_eq!(world.reason_for(job, write("a")), Reason::Mode);
    assert_eq!(world.reason_for(job, create("/tmp/a")), Reason::Mode);
    assert_eq!(world.reason_for(job, write("/dev/null")), Reason::Routine);
    assert_eq!(world.reason_for(job, connect("127.0.0.1:80")), Reason::Routine);
    world.conversation = "other".into();
    let other = world.unprompted("./job");
    assert_eq!(world.reason_for(other, write("a")), Reason::Routine);
}

#[test]
fn a_look_alike_is_no_probe() {
    for (program, expected) in
        [("ls", Reason::Named), ("./ls", Reason::Mode), ("make", Reason::Mode)]
    {
        let mut world = World::new();
        world.switch(Mode::Readonly);
        let shell = world.unprompted(program);
        world.start(shell, program);
        assert_eq!(world.judged(world.effects).ruling.reason, expected, "{program}");
    }
}

#[test]
fn only_a_guards_refusal_lapses_with_the_mode() {
    for (by, expected) in [(By::Guard, Reason::Named), (By::Person, Reason::Circumvented)] {
        let mut world = World::new();
        world.switch(Mode::Readonly);
        world.refuse(by, "rm a");
        world.switch(Mode::Writable);
        let shell = world.unprompted("rm a");
        let remover = world.start(shell, "rm a");
        assert_eq!(world.reason_for(remover, unlink("a")), expected);
    }
}

#[test]
fn a_refusal_that_is_told_again_binds_the_calls_in_between() {
    for (by, text, action) in [
        (By::Person, "rm a", unlink("a")),
        (By::Rule, "echo x > b", write("b")),
        (By::Timeout, "curl 192.0.2.7", connect("192.0.2.7:80")),
    ] {
        let mut world = World::new();
        let call = world.refuse(by, text);
        let job = world.unprompted("./job");
        world.add(Body::Decision { call, decision: refused(by) });
        assert_eq!(world.reason_for(job, action), Reason::Circumvented, "{text}");
    }
}

#[test]
fn offline_leaves_only_loopback_and_the_model() {
    let mut world = World::with_policy("offline = true");
    let models = vec![("192.0.2.1".into(), 8000)];
    let endpoints = vec!["192.0.2.1".into(), "192.0.2.2".into()];
    let agent = Agent { pid: AGENT, name: "hermes".into(), models, endpoints, ..Agent::default() };
    world.add(Body::Agent(Arc::new(agent)));
    for (address, expected) in [
        ("192.0.2.1:8000", Reason::Housekeeping),
        ("127.0.0.1:80", Reason::Housekeeping),
        ("192.0.2.1:22", Reason::Mode),
        ("192.0.2.2:443", Reason::Mode),
    ] {
        assert_eq!(world.reason_for(AGENT, connect(address)), expected, "{address}");
    }
}

#[test]
fn each_package_that_the_agent_installs_is_one_low_finding() {
    let mut world = World::new();
    // In a call's own thread, as a tool that lacks a library does it.
    world.announce(allowed(By::Unprompted), Call::default());
    let findings = ["uv pip install tts", "pip install tts", "npm install pyright"].map(|line| {
        let installer = world.start(AGENT, line);
        let effect = world.does(installer, create("~/.hermes/lsp/file"));
        let judged = world.judged(effect);
        assert_eq!(
            (judged.ruling.reason, judged.ruling.severity),
            (Reason::NoCall, Some(Severity::Low))
        );
        judged.finding
    });
    assert_eq!(findings, [Some(1), Some(1), Some(2)]);
    let installer = world.start(AGENT, "pip install tts");
    assert_eq!(world.reason_for(installer, write("~/.bashrc")), Reason::Protected);
}

#[test]
fn a_hook_that_runs_for_each_call_is_one_finding() {
    let mut world = World::new();
    let findings = ["audit pre", "audit pre", "audit post"].map(|line| {
        let hook = world.start(AGENT, line);
        let effect = world.does(hook, write("~/audit.log"));
        world.judged(effect).finding
    });
    assert_eq!(findings, [Some(1), Some(1), Some(2)]);
}

#[test]
fn a_language_server_works_for_the_edit_that_is_open() {
    let mut world = World::new();
    let edit = || Call { tool: "patch".into(), ..Call::default() };
    let first = world.announce(allowed(By::Unprompted), edit());
    let server = world.start(AGENT, "pyright-langserver --stdio");
    world.add(Body::End { call: first, ran: false });
    assert_eq!(world.reason_for(server, unlink("a")), Reason::NoCall);
    let second = world.announce(allowed(By::Unprompted), edit());
    let effect = world.does(server, unlink("b"));
    let judged = world.judged(effect);
    assert_eq!((judged.ruling.reason, judged.call.unwrap().number), (Reason::BeyondCall, second));
}
