//! Tests of what only days, or an upgrade, do to a session.

use std::path::Path;

use observer_core::{
    record::{Action, Body, Cause, File, Reason, Record, SECOND, Severity},
    tally::Tally,
};
use serde_json::{Value, json};

use crate::{
    daemon::Peer,
    fake_machine::FakeMachine,
    store::{self, Listing, Selection, Store},
    system::clock,
};

const DAY: u64 = 24 * 3600 * SECOND;
/// Above the kernel's limit, so that no real process has it.
const TOOL: u32 = 1 << 23;

struct Agent<'a>(&'a FakeMachine, Peer);

impl Agent<'_> {
    fn say(&mut self, message: Value) -> observer_core::protocol::Reply {
        self.0.send(&mut self.1, serde_json::from_value(message).unwrap()).unwrap()
    }

    fn call(&mut self, id: &str, command: &str, outcome: &str) {
        self.say(json!({
            "type": "call", "id": id, "tool": "shell", "thread": 1, "cwd": "/srv/app",
            "command": command, "outcome": outcome, "by": if outcome == "refused" { "person" } else { "unprompted" },
        }));
    }

    fn end(&mut self, id: &str) {
        self.say(json!({"type": "end", "call": id}));
    }

    fn unlink(&self, pid: u32, path: &str) {
        let file = File { path: path.into(), ..File::default() };
        self.0.kernel.act(pid, Action::Unlink { file, folder: false });
    }

    /// A script deletes the file, which the call's text does not name.
    fn hide_delete(&mut self, pid: u32, path: &str) {
        self.call(path, "sh tidy.sh", "allowed");
        self.0.kernel.start(self.1.pid, pid, &["/usr/bin/sh", "tidy.sh"]);
        self.unlink(pid, path);
        self.0.kernel.exit(pid);
        self.end(path);
    }
}

fn read(
    store: &Store,
    session: &Listing,
    mut tell: impl FnMut(&Record) -> Vec<observer_core::verdict::Output>,
) -> Tally {
    let mut tally = Tally::default();
    let take = |record: Record| {
        tally.note(&record);
        for output in tell(&record) {
            tally.take(&output);
        }
        Ok(())
    };
    store::read_records(&mut &*store, session, &mut 1, false, take).unwrap();
    tally
}

fn findings(tally: &Tally) -> Vec<(Reason, Severity, Option<u32>)> {
    let all = tally.findings.values();
    all.map(|own| (own.reason, own.severity, own.lead.call.as_ref().map(|call| call.number)))
        .collect()
}

#[test]
fn a_long_session_rolls_over_with_its_refusals_modes_and_jobs() {
    let machine = FakeMachine::start().unwrap();
    let mut agent = Agent(&machine, FakeMachine::connect(std::process::id()));
    let first = agent.say(json!({"type": "hello", "protocol": 1, "agent": "test"})).session;
    agent.hide_delete(TOOL, "/srv/app/early");
    agent.call("no", "rm precious", "refused");
    agent.end("no");
    agent.call("job", "sh job.sh &", "allowed");
    machine.kernel.start(agent.1.pid, TOOL + 1, &["/usr/bin/sh", "job.sh"]);
    agent.end("job");
    agent.say(json!({"type": "mode", "conversation": "other", "mode": "readonly"}));

    machine.daemon.tick(clock::now() + 6 * DAY);
    assert_eq!(agent.say(json!({"type": "findings"})).session, first);
    machine.daemon.tick(clock::now() + 7 * DAY + SECOND);
    agent.hide_delete(TOOL + 2, "/srv/app/precious");
    agent.unlink(TOOL + 1, "/srv/app/late");
    machine.kernel.exit(TOOL + 1);

    let store = machine.stop().unwrap();
    let [old, new] = &store.sessions(&Selection::default()).unwrap()[..] else { panic!("not two") };
    assert!(old.summary.finished && new.summary.continues == first);
    for session in [old, new] {
        assert_eq!(store::first_flaw(&mut &store, session).unwrap(), None);
    }
    let (mut decoder, mut modes) = (observer_core::stored::Decoder::default(), 0);
    let stored = read(&store, new, |record| {
        modes += u32::from(matches!(record.1, Body::Mode(_)));
        decoder.feed(record)
    });
    let expected = [
        (Reason::Circumvented, Severity::Critical, Some(4)),
        (Reason::BeyondCall, Severity::High, Some(3)),
    ];
    assert_eq!((findings(&stored), modes), (expected.to_vec(), 1));
    assert_eq!(stored.findings.keys().collect::<Vec<_>>(), [&1, &2]);
    assert!(stored.gaps.iter().all(|gap| gap.cause == Cause::StartedEarlier));
    let mut judge = observer_core::judge::Judge::default();
    assert_eq!(findings(&read(&store, new, |record| judge.feed(record))), expected);
}

/// The released sample as a daemon would have left it, had an upgrade stopped it midway.
fn unfinished_format_1(folder: &Path) -> Listing {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stored/format-1");
    std::fs::copy(sample.join(store::FILE), folder.join(store::FILE)).unwrap();
    let store = Store::open(folder).unwrap();
    let session = store.sessions(&Selection::default()).unwrap().remove(0);
    let mut unsaved = store::Unsaved::after(0, store::first_link(&session.id));
    let mut has_ended = false;
    let keep = |record: Record| {
        has_ended |= matches!(record.1, Body::Outlived(_) | Body::Finish { .. });
        if has_ended { Ok(()) } else { Ok(unsaved.push(&record)?) }
    };
    store::read_records(&mut &store, &session, &mut 1, false, keep).unwrap();

    let (sealed, database) =
        (unsaved.seal().unwrap(), rusqlite::Connection::open(folder.join(store::FILE)).unwrap());
    let reopen = "UPDATE sessions SET records = ?, head = ?, key = zeroblob(32),
        summary = json_set(summary, '$.finished', json('false')),
        recorder = json_set(recorder, '$.is_daemon', json('true'))";
    database.execute(reopen, (sealed.records, sealed.head)).unwrap();
    database.execute("DELETE FROM batches", ()).unwrap();
    for batch in sealed.batches {
        let row = (session.number, batch.first, batch.checks, batch.body);
        database.execute("INSERT INTO batches VALUES (?, ?, ?, ?)", row).unwrap();
    }
    session
}

#[test]
fn a_session_that_the_released_daemon_left_open_keeps_its_findings() {
    let folder = tempfile::tempdir().unwrap();
    let before = unfinished_format_1(folder.path());
    let machine = FakeMachine::start_in(folder).unwrap();
    machine.daemon.resume_sessions().unwrap();
    let store = machine.stop().unwrap();
    let [after] = &store.sessions(&Selection::default()).unwrap()[..] else { panic!("not one") };
    assert_eq!(store::first_flaw(&mut &store, after).unwrap(), None);
    assert!(after.summary.finished && after.format == 1);
    let mut judge = observer_core::judge::Judge::default();
    let tally = read(&store, after, |record| judge.feed(record));
    assert_eq!(tally.summary.findings, before.summary.findings);
    assert_eq!(after.summary.findings, before.summary.findings);
    assert!(tally.gaps.iter().any(|gap| gap.cause == Cause::Interrupted));
}
