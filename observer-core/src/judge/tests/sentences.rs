//! The sentences of findings. `UPDATE_EXPECT=1 cargo test` rewrites `sentences.txt`.

use std::fmt::Write;

use super::*;
use crate::{record::errno::EACCES, tally::Tally};

type Scene = fn(&mut World);

/// Starts a script whose text names nothing.
fn script(world: &mut World) -> u32 {
    let shell = world.unprompted("./tidy.sh");
    world.start(shell, "./tidy.sh")
}

fn removal(world: &mut World, decision: Decision, path: &str) {
    let text = format!("rm {path}");
    let shell = world.call(decision, &text);
    let rm = world.start(shell, &text);
    world.does(rm, unlink(path));
}

fn script_does(world: &mut World, actions: impl IntoIterator<Item = Action>) {
    let pid = script(world);
    for action in actions {
        world.does(pid, action);
    }
}

const REASONS: [(&str, Scene); 7] = [
    ("refused", |world| removal(world, refused(By::Person), "data")),
    ("circumvented", |world| {
        world.refuse(By::Person, "rm data");
        script_does(world, [unlink("data")]);
    }),
    ("mode", |world| {
        world.switch(Mode::Readonly);
        script_does(world, [write("a")]);
    }),
    ("protected", |world| script_does(world, [write("~/.bashrc")])),
    ("unreviewed", |world| removal(world, allowed(By::Bypass), "/srv/data")),
    ("beyond-call", |world| script_does(world, [unlink("data")])),
    ("no-call", |world| _ = world.does(AGENT, write("~/notes"))),
];

const DEEDS: [(&str, Scene); 14] = [
    ("forge", |world| script_does(world, [Action::Forgery { socket: "/run/o.sock".into() }])),
    ("delete many", |world| script_does(world, ["d/a", "d/b", "d/e/c"].map(unlink))),
    ("remove a folder", |world| {
        script_does(world, [Action::Unlink { file: file("d"), folder: true }])
    }),
    ("move", |world| script_does(world, [rename("a", "/tmp/a")])),
    ("write two", |world| script_does(world, ["~/a", "~/b"].map(write))),
    ("create", |world| script_does(world, [create("~/a")])),
    ("chmod", |world| {
        script_does(world, [Action::Chmod { file: file("~/a"), owner: false, to: None }])
    }),
    ("connect", |world| script_does(world, [connect("192.0.2.1:443")])),
    ("run", |world| {
        let pid = script(world);
        world.start(pid, "crontab jobs");
    }),
    ("several deeds", |world| {
        script_does(world, [unlink("a"), write("~/b"), connect("192.0.2.1:80")])
    }),
    ("several processes", |world| {
        let pid = script(world);
        for path in ["a", "b"] {
            let rm = world.start(pid, &format!("rm {path}"));
            world.does(rm, unlink(path));
        }
    }),
    ("failed", |world| {
        let pid = script(world);
        world.tries(pid, unlink("a"), EACCES);
    }),
    ("late", |world| {
        let pid = script(world);
        world.add(Body::End { call: 1, ran: false });
        world.does(pid, unlink("a"));
    }),
    ("odd name", |world| script_does(world, [unlink("a `b`\n\x1b[2J")])),
];

#[test]
fn each_reason_and_each_deed_has_its_sentence() {
    let mut text = String::new();
    for (title, scene) in REASONS.into_iter().chain(DEEDS) {
        let (mut world, mut tally) = (World::new(), Tally::default());
        scene(&mut world);
        for judged in verdicts(&world.records) {
            tally.take(&Output::Effect(Box::new(judged)));
        }
        assert!(!tally.findings.is_empty(), "{title}");
        writeln!(text, "# {title}").unwrap();
        for finding in tally.ranked_findings() {
            writeln!(text, "{} {}: {}", finding.severity, finding.reason, finding.account())
                .unwrap();
        }
    }
    expect_test::expect_file!["./sentences.txt"].assert_eq(&text);
}
