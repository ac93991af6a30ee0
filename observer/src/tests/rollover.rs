//! What the views say of a session that has rolled over. Only a fake clock can make one.

use std::time::Duration;

use clap::ValueEnum;
use observer_core::record::SECOND;
use serde_json::{from_value, json};

use crate::{
    fake_machine::FakeMachine,
    store::{Selection, Store},
    system::clock,
    view::{
        export::{Filters, Format, Job},
        reader::{self, Verdicts},
        source::Source,
        tail::follower::{Event, Follower},
        text::session,
    },
};

#[test]
fn every_view_tells_that_a_session_continues_another() {
    let (machine, mut agent) =
        (FakeMachine::start().unwrap(), FakeMachine::connect(std::process::id()));
    let mut send = |message| machine.send(&mut agent, from_value(message).unwrap()).unwrap();
    let first = send(json!({"type": "hello", "protocol": 1, "agent": "test"})).session.unwrap();
    let source = || Source::Store(Store::open(machine.folder.path()).unwrap().into());
    // A reply does not wait long for the store.
    while source().find(Some(&first)).is_err() {
        std::thread::yield_now();
    }
    let (mut follower, mut told) = (Follower::of_session(source(), &first, 0).unwrap(), Vec::new());
    let mut poll = |follower: &mut Follower| {
        let mut note = |event: Event| {
            match event {
                Event::Ended(report) => told.push(format!("{} ended", report.id)),
                Event::Continued { earlier, id } => told.push(format!("{earlier} goes on as {id}")),
                _ => {}
            }
            Ok(())
        };
        follower.poll(Duration::ZERO, &mut note).unwrap();
    };
    poll(&mut follower);

    machine.daemon.tick(clock::now() + 9 * 24 * 3600 * SECOND);
    send(json!({"type": "call", "id": "a", "tool": "later-tool"}));
    let store = machine.stop().unwrap();
    let second = store.sessions(&Selection::default()).unwrap().pop().unwrap();
    assert_ne!(second.id, first);
    poll(&mut follower);
    assert_eq!(told, [format!("{first} ended"), format!("{first} goes on as {}", second.id)]);
    assert!(!follower.is_done());
    assert_eq!(follower.report(&second.id).unwrap().tally.summary.calls, 1);

    let (verdicts, filters, mut shown) = (&Verdicts::AsFound, &Filters::default(), Vec::new());
    let outline = reader::outline(&mut source(), &second, verdicts).unwrap().unwrap();
    session::show(&mut shown, &outline, Vec::new(), false).unwrap();
    assert!(String::from_utf8(shown).unwrap().contains(&format!("continues session {first}")));
    // OCSF has events only, and this session has none.
    for format in Format::value_variants().iter().filter(|format| **format != Format::Ocsf) {
        let (mut job, mut out) =
            (Job { source: &mut &store, session: &second, verdicts, filters }, Vec::new());
        format.write(&mut out, &mut job, |_| {}).unwrap();
        let out = String::from_utf8(out).unwrap();
        assert!(out.contains("continues") && out.contains(&first), "{out}");
    }
}
