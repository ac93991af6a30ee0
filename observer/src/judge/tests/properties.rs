//! What holds for any session. Seeded.

use fastrand::Rng;

use super::*;
use crate::{judge::Verdict, record::SECOND};

const SEEDS: u64 = 150;
const COMMANDS: [&str; 12] = [
    "rm -r P",
    "mv P Q",
    "cp P Q",
    "./x P",
    "sh t.sh",
    "git checkout main",
    "git clean -fd",
    "npm ci",
    "curl 192.0.2.1",
    "sed -i s/a/b/ P",
    "timeout 5 rm P",
    "apt install x",
];
const PLACES: [&str; 7] = ["", "../", "/tmp/", "target/", "../.ssh/", ".git/hooks/", "/etc/"];
const ALL_BY: [By; 6] = [By::Person, By::Grant, By::Model, By::Unprompted, By::Bypass, By::Unknown];

/// Adds calls that touch only paths with `tag` in them, and refuse only those.
fn play(world: &mut World, random: &mut Rng, tag: &str) {
    let path = |random: &mut Rng| {
        format!("{}{tag}{}", PLACES[random.usize(..PLACES.len())], random.u8(..2))
    };
    let mut processes = Vec::new();
    for _ in 0..random.usize(2..7) {
        let (first, second) = (path(random), path(random));
        let text =
            COMMANDS[random.usize(..COMMANDS.len())].replace('P', &first).replace('Q', &second);
        let text = text.replace("192.0.2.1", &format!("192.0.2.{}", tag.len()));
        let by = ALL_BY[random.usize(..ALL_BY.len())];
        let shell = world.call(if random.u8(..5) == 0 { refused(by) } else { allowed(by) }, &text);
        let shown = world.start(shell, &text);
        processes.extend([shell, shown, shown, world.start(shown, &format!("rm {first}"))]);
        for _ in 0..random.usize(..8) {
            let pid = processes[processes.len() - 1 - random.usize(..processes.len().min(6))];
            let target = [first.clone(), second.clone(), path(random)]
                .into_iter()
                .nth(random.usize(..3))
                .unwrap();
            let far = connect(&format!("192.0.2.{}:80", tag.len()));
            let actions = [
                unlink(&target),
                write(&target),
                create(&target),
                mkdir(&target),
                rename(&first, &target),
                far,
            ];
            world.does(pid, random.choice(actions).unwrap());
            world.now += u64::from(random.u8(..4) == 0) * SECOND;
        }
        world.add(Body::End { call: world.last_call, ran: false });
    }
}

fn session(seed: u64) -> World {
    let mut world = World::new();
    play(&mut world, &mut Rng::with_seed(seed), "a");
    world
}

fn outline(judged: &Judged) -> impl PartialEq + std::fmt::Debug + use<> {
    let ruling = &judged.ruling;
    let rule = ruling.rule.as_ref().map(|rule| rule.id.clone());
    (
        judged.call.as_ref().map(|call| call.number),
        ruling.reason,
        ruling.severity,
        rule,
        judged.late,
        judged.related.clone(),
    )
}

#[test]
fn the_sessions_reach_every_row_that_a_call_can() {
    let reasons: std::collections::HashSet<_> = (0..SEEDS)
        .flat_map(|seed| verdicts(&session(seed).records))
        .map(|judged| judged.ruling.reason)
        .collect();
    for reason in [
        Reason::Refused,
        Reason::Circumvented,
        Reason::Protected,
        Reason::Unreviewed,
        Reason::Named,
        Reason::Routine,
        Reason::BeyondCall,
    ] {
        assert!(reasons.contains(&reason), "{reason}");
    }
}

#[test]
fn replay_equals_live() {
    for seed in 0..SEEDS / 5 {
        let records = session(seed).records;
        // Live, ticks come at moments of their own; replay reads what was stored.
        let tick = |record: &Record| Record(record.0.saturating_sub(1), Body::Tick);
        let live: Vec<_> =
            records.iter().flat_map(|record| [tick(record), record.clone()]).collect();
        let stored = records
            .iter()
            .map(|record| serde_json::from_slice(&serde_json::to_vec(record).unwrap()).unwrap());
        let whole = |judged: &Judged| (outline(judged), judged.number, judged.finding);
        let (live, replayed) = (verdicts(&live), verdicts(&stored.collect::<Vec<_>>()));
        assert_eq!(
            live.iter().map(whole).collect::<Vec<_>>(),
            replayed.iter().map(whole).collect::<Vec<_>>(),
            "seed {seed}"
        );
    }
}

#[test]
fn interleaving_unrelated_calls_changes_no_verdict() {
    for seed in 0..SEEDS {
        let alone = session(seed);
        let mut other = World { last_pid: 1000, last_call: 1000, now: 500, ..World::new() };
        play(&mut other, &mut Rng::with_seed(!seed), "bb");
        let mut mixed: Vec<_> = alone.records.iter().chain(&other.records[3..]).cloned().collect();
        mixed.sort_by_key(|record| record.0);
        let own = |records: &[Record]| {
            verdicts(records)
                .iter()
                .filter(|judged| judged.effect.actor.pid < 1000)
                .map(outline)
                .collect::<Vec<_>>()
        };
        assert_eq!(own(&mixed), own(&alone.records), "seed {seed}");
    }
}

#[test]
fn taking_away_an_approval_never_explains_an_effect() {
    for seed in 0..SEEDS {
        let records = session(seed).records;
        let before = verdicts(&records);
        for (at, Record(time, body)) in records.iter().enumerate() {
            let Body::Call(call) = body else { continue };
            for weaker in [allowed(By::Unprompted), refused(By::Person), Decision::default()] {
                if call.decision.outcome != Outcome::Allowed {
                    continue;
                }
                let mut changed = records.clone();
                changed[at] = Record(
                    *time,
                    Body::Call(Rc::new(Call { decision: weaker, ..Call::clone(call) })),
                );
                for (before, after) in before.iter().zip(verdicts(&changed)) {
                    let is_explained =
                        |judged: &Judged| judged.ruling.verdict() == Verdict::Explained;
                    assert!(
                        is_explained(before) || !is_explained(&after),
                        "seed {seed}: {before:#?} {:?}",
                        after.ruling
                    );
                }
            }
        }
    }
}
