//! What `cargo xtask fuzz` runs: each parser of ours, and the judge and the report behind it.

use std::io::{self, Cursor};

use bstr::ByteSlice;
use observer_core::{
    judge::Judge,
    policy::Policy,
    protocol::Message,
    record::{Body, Record},
    verdict::Output,
};

use crate::{
    adapters::built_in_policy,
    daemon, sensor,
    store::{self, archive::Archive},
    view::{
        replay,
        report::{Report, json::Line, overview::Overview, text},
    },
};

thread_local! {
    static POLICY: Arc<Policy> = Arc::new(built_in_policy().expect("it is valid"));
}

/// An agent with an open call, so that the effects which follow reach the rules.
const OPENING: &[u8] = include_bytes!("../../fuzz/seeds/protocol/call");

fn judge(records: impl Iterator<Item = Record>) {
    let (mut judge, mut report) = (Judge::default(), Report::full("fuzz"));
    let take = |report: &mut Report, outputs: Vec<Output>| {
        for output in outputs {
            if let (true, Output::Effect(judged)) = (report.take(&output), &output) {
                text::effect_line(report, judged);
                Line::effect(report, judged).write_of(report, &mut io::sink()).ok();
            }
        }
    };
    let policy = Record(0, Body::Policy(POLICY.with(Arc::clone)));
    for record in [policy].into_iter().chain(records) {
        report.note(&record);
        take(&mut report, judge.feed(&record));
    }
    take(&mut report, judge.finish());
    text::session(&mut io::sink(), &Overview::new(&report, true)).ok();
}

fn reported(lines: &[u8]) -> impl Iterator<Item = Record> {
    let messages = lines.lines().filter_map(|line| serde_json::from_slice::<Message>(line).ok());
    let policy = POLICY.with(Arc::clone);
    (1..).zip(messages).filter_map(move |(number, message)| {
        Some(Record(number.into(), recorder::body_of(message, number, &policy)?))
    })
}

/// Events as they lie in the ring, one after the other.
pub fn ring(bytes: &[u8]) {
    judge(reported(OPENING).chain(sensor::decode_all(bytes)));
}

/// Lines on the socket.
pub fn protocol(bytes: &[u8]) {
    judge(reported(bytes));
}

/// A batch's lines, once unpacked.
pub fn stored(bytes: &[u8]) {
    judge(bytes.lines().filter_map(|line| serde_json::from_slice(line).ok()));
}

/// An exported file. It is judged even if its checks fail, since anyone can compute those.
pub fn imported(bytes: &[u8]) {
    let Ok(mut archive) = Archive::read(Cursor::new(bytes)) else { return };
    let listing = archive.listing.clone();
    store::first_flaw(&mut archive, &listing).ok();
    replay::whole(&mut archive, Report::full("fuzz"), &listing, None, |_, _| Ok(())).ok();
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    /// What the fuzzer found is kept among the seeds.
    #[test]
    fn no_seed_panics() {
        let targets = [ring, protocol, stored, imported];
        for (name, target) in ["ring", "protocol", "stored", "imported"].into_iter().zip(targets) {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds").join(name);
            let seeds = folder.read_dir().unwrap().map(|seed| fs::read(seed.unwrap().path()));
            assert!(seeds.map(|seed| target(&seed.unwrap())).count() > 0, "{name}");
        }
    }
}
