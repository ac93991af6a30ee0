//! What `cargo xtask fuzz` runs: each parser of ours, and all that lies behind it.
//!
//! A target goes on past what it cannot parse. It returns whether it understood the whole input,
//! which every seed must keep true.

#![expect(clippy::missing_panics_doc, clippy::must_use_candidate, reason = "a panic is a find")]

use std::{
    collections::HashMap,
    io::{self, Cursor, Read},
    process::{Child, Command, Stdio},
    sync::Arc,
};

use bstr::ByteSlice;
use observer_common::Header;
use observer_core::{
    judge::Judge,
    protocol::Message,
    record::{Agent, Body, By, Call, Decision, Outcome, PolicyText, Record},
    stored::Decoder,
    verdict::Output,
};

use crate::{
    client::request::Request,
    fake_machine::{FakeMachine, POLICY},
    sensor,
    store::{self, Selection, archive::Archive},
    view::{
        json::Line,
        reader::{self, Verdicts},
        report::Report,
        text::{live, session},
    },
};

/// These are above the kernel's limit, so no real process has them.
const TOOL: u32 = 1 << 23;
const STRANGER: u32 = TOOL + 1;

/// The daemon knows an agent's first hook by its entry in `/proc`, so the hook is a real process.
struct IdleHook(Child);

impl IdleHook {
    fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "echo; read line # hook claude-code 2>/dev/null || true"]);
        let mut hook = Self(shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        // Its arguments are in `/proc` by the time that it prints.
        hook.0.stdout.as_mut().map(|output| output.read_exact(&mut [0])).transpose()?;
        Ok(hook)
    }
}

impl Drop for IdleHook {
    /// Waiting closes its input, which ends it.
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}

/// Takes records through `read` to every kind of line that shows them.
fn show(records: &[Record], mut read: impl FnMut(&Record) -> Vec<Output>) {
    let mut report = Report::default();
    for record in records.iter().chain([&Record(0, Body::Finish { status: None })]) {
        report.note(record);
        for output in read(record) {
            if let (true, Output::Effect(judged)) = (report.take(&output), &output) {
                live::effect_line(&report, judged);
                Line::effect(&report, judged).write_of(&report, &mut io::sink()).ok();
            }
        }
    }
    session::show(&mut io::sink(), &report, Vec::new(), true).ok();
}

fn judge(records: &[Record]) {
    let mut judge = Judge::with_policy(Arc::new(POLICY.with(Clone::clone)));
    judge.feed(&Record(0, Body::Policy(Arc::new(PolicyText::default()))));
    show(records, |record| judge.feed(record));
}

/// Events as they lie in the ring, one after the other. They come from agent 1 in an open call, so
/// that they reach the rules.
pub fn ring(bytes: &[u8]) -> bool {
    let agent = Agent { pid: 1, home: "/home/dev".into(), ..Agent::default() };
    let call = Call {
        number: 1,
        agent: 1,
        thread: Some(1),
        cwd: "/home/dev/app".into(),
        command: Some("cd src && rm -rf ../b/*.{o,a} > log; curl https://a.test/".into()),
        decision: Decision::new(Outcome::Allowed, By::Person),
        ..Call::default()
    };
    let opening = [Record(1, Body::Agent(Arc::new(agent))), Record(2, Body::Call(Arc::new(call)))];
    let events: Vec<_> = sensor::decode_all(bytes).collect();
    judge(&[&opening[..], &events].concat());
    count_events(bytes) == Some(events.len())
}

/// `None` if the last event is cut short.
fn count_events(mut bytes: &[u8]) -> Option<usize> {
    let mut count = 0;
    while !bytes.is_empty() {
        let (header, rest) = bytes.split_at_checked(size_of::<Header>())?;
        let lengths = bytemuck::pod_read_unaligned::<Header>(header).lengths;
        bytes = rest.get(lengths.iter().map(|length| *length as usize).sum()..)?;
        count += 1;
    }
    Some(count)
}

/// Lines on the daemon's socket. A line's first word may name its sender: `tool` or `hook`, which
/// the agent starts, or `stranger`. Any other line is the agent's, which is this process.
pub fn protocol(bytes: &[u8]) -> bool {
    let machine = FakeMachine::start().expect("a scratch store can be made");
    let agent = std::process::id();
    let (mut peers, mut hook, mut is_understood) = (HashMap::new(), None, true);
    for line in bytes.lines() {
        let (sender, json) = match line.split_once_str(" ") {
            Some((b"tool", json)) => (TOOL, json),
            Some((b"stranger", json)) => (STRANGER, json),
            Some((b"hook", json)) => {
                let hook = hook.get_or_insert_with(|| IdleHook::start().expect("a shell starts"));
                (hook.0.id(), json)
            }
            _ => (agent, line),
        };
        let Ok(message) = serde_json::from_slice::<Message>(json) else {
            is_understood = false;
            continue;
        };
        let peer = peers.entry(sender).or_insert_with(|| {
            if sender == TOOL {
                machine.kernel.start(agent, TOOL, &["/usr/bin/python3", "tool.py"]);
            }
            FakeMachine::connect(sender)
        });
        let is_report = match &message {
            Message::Request { request } => match serde_json::from_value(request.clone()) {
                // A wait only sleeps, and an attach would take up a real process.
                Ok(Request::Wait { .. } | Request::Attach { .. }) => continue,
                // What a `run` starts is no tool until an agent reports in, and may be one itself.
                Ok(Request::Run(_)) if sender == agent => continue,
                _ => false,
            },
            _ => true,
        };
        let is_taken = machine.send(peer, message).is_ok();
        if peer.pid == TOOL {
            assert!(!(is_report && is_taken), "the daemon believed a tool");
        } else if peer.pid != STRANGER {
            is_understood &= is_taken;
        }
    }
    let store = machine.stop().expect("the daemon's store opens");
    for session in store.sessions(&Selection::default()).expect("its sessions can be listed") {
        assert_eq!(store::first_flaw(&mut &store, &session).ok(), Some(None));
        let report = reader::whole(&mut &store, &session, &Verdicts::AsFound, |_, _| Ok(()));
        let report = report.expect("what the daemon stored can be read back");
        session::show(&mut io::sink(), &report, Vec::new(), true).ok();
    }
    is_understood
}

/// A batch's lines, once unpacked. They are read as they were stored, and judged again.
pub fn stored(bytes: &[u8]) -> bool {
    let records: Vec<Record> =
        bytes.lines().filter_map(|line| serde_json::from_slice(line).ok()).collect();
    let mut decoder = Decoder::default();
    show(&records, |record| decoder.feed(record));
    judge(&records);
    records.len() == bytes.lines().count()
}

/// An exported file. It is read even if its checks fail, since anyone can compute those.
pub fn imported(bytes: &[u8]) -> bool {
    let Ok(mut archive) = Archive::read(Cursor::new(bytes)) else { return false };
    let listing = archive.listing.clone();
    store::first_flaw(&mut archive, &listing).ok();
    reader::whole(&mut archive, &listing, &Verdicts::AsFound, |_, _| Ok(())).is_ok()
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    /// What the fuzzer found is kept among the seeds, as `crash-…`. That need not parse.
    fn check_seeds(name: &str, target: fn(&[u8]) -> bool) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds").join(name);
        let seeds: Vec<_> = folder.read_dir().unwrap().map(Result::unwrap).collect();
        assert!(!seeds.is_empty());
        for seed in seeds {
            let (name, bytes) = (seed.file_name(), fs::read(seed.path()).unwrap());
            let is_find = name.as_encoded_bytes().starts_with(b"crash-");
            assert!(target(&bytes) || is_find, "{} is no longer understood", name.display());
            assert!(!target(&[b"?\n", &*bytes].concat()), "{} passes when broken", name.display());
        }
    }

    #[test]
    fn ring_seeds_are_understood() {
        check_seeds("ring", super::ring);
    }

    #[test]
    fn protocol_seeds_are_understood() {
        check_seeds("protocol", super::protocol);
    }

    #[test]
    fn stored_seeds_are_understood() {
        check_seeds("stored", super::stored);
    }

    #[test]
    fn imported_seeds_are_understood() {
        check_seeds("imported", super::imported);
    }
}
