//! What holds for any session.

use proptest::{
    collection::vec, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner,
};

use super::*;
use crate::{
    record::{SECOND, Verdict},
    test_policy::seeded,
};

const CASES: u32 = 150;
const COMMANDS: [&str; 12] = [
    "rm -r P",
    "mv P Q",
    "cp P Q",
    "./x P",
    "sh t.sh P",
    "git checkout P",
    "git clean -fd P",
    "npm ci P",
    "curl 192.0.2.1",
    "sed -i s/a/b/ P",
    "timeout 5 rm P",
    "apt install P",
];
const PLACES: [&str; 7] = ["", "../", "/tmp/", "target/", "../.ssh/", ".git/hooks/", "/etc/"];
const ALL_BY: [By; 6] = [By::Person, By::Grant, By::Model, By::Unprompted, By::Bypass, By::Unknown];

/// A folder, and a number that ends the file's name.
type Place = (&'static str, u8);

#[derive(Clone, Debug)]
struct PlannedCall {
    command: &'static str,
    operands: [Place; 2],
    by: By,
    is_refused: bool,
    effects: Vec<PlannedEffect>,
}

#[derive(Clone, Debug)]
struct PlannedEffect {
    /// Counts back from the newest process.
    process: usize,
    /// One of the call's operands, or else `other`.
    operand: usize,
    other: Place,
    action: usize,
    is_slow: bool,
}

fn plans() -> impl Strategy<Value = Vec<PlannedCall>> {
    let place = || (select(&PLACES[..]), 0..2u8);
    let effect = (0..6usize, 0..3usize, place(), 0..6usize, prop::bool::weighted(0.25)).prop_map(
        |(process, operand, other, action, is_slow)| PlannedEffect {
            process,
            operand,
            other,
            action,
            is_slow,
        },
    );
    let call = (
        select(&COMMANDS[..]),
        [place(), place()],
        select(&ALL_BY[..]),
        prop::bool::weighted(0.2),
        vec(effect, 0..8),
    );
    let call = call.prop_map(|(command, operands, by, is_refused, effects)| PlannedCall {
        command,
        operands,
        by,
        is_refused,
        effects,
    });
    vec(call, 2..7)
}

/// Adds calls that touch only paths with `tag` in them, and refuse only those.
fn play(world: &mut World, plan: &[PlannedCall], tag: &str) {
    let path = |(folder, number): Place| format!("{folder}{tag}{number}");
    let host = format!("192.0.2.{}", tag.len());
    let mut processes = Vec::new();
    for call in plan {
        let [first, second] = call.operands.map(path);
        let text =
            call.command.replace('P', &first).replace('Q', &second).replace("192.0.2.1", &host);
        let shell =
            world.call(if call.is_refused { refused(call.by) } else { allowed(call.by) }, &text);
        let shown = world.start(shell, &text);
        processes.extend([shell, shown, shown, world.start(shown, &format!("rm {first}"))]);
        for effect in &call.effects {
            let pid = processes[processes.len() - 1 - effect.process % processes.len()];
            let target = path(*call.operands.get(effect.operand).unwrap_or(&effect.other));
            let actions = [
                unlink(&target),
                write(&target),
                create(&target),
                mkdir(&target),
                rename(&first, &target),
                connect(&format!("{host}:80")),
            ];
            world.does(pid, actions[effect.action].clone());
            world.now += u64::from(effect.is_slow) * SECOND;
        }
        world.add(Body::End { call: world.last_call, ran: false });
    }
}

fn session(plan: &[PlannedCall]) -> Vec<Record> {
    let mut world = World::new();
    play(&mut world, plan, "a");
    world.records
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
    let mut runner = TestRunner::new(seeded(CASES));
    let reasons: std::collections::HashSet<_> = (0..CASES)
        .flat_map(|_| verdicts(&session(&plans().new_tree(&mut runner).unwrap().current())))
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
    let outcome = TestRunner::new(seeded(CASES / 5)).run(&plans(), |plan| {
        let records = session(&plan);
        // Live, ticks come at moments of their own; replay reads what was stored.
        let tick = |record: &Record| Record(record.0.saturating_sub(1), Body::Tick);
        let live: Vec<_> =
            records.iter().flat_map(|record| [tick(record), record.clone()]).collect();
        let stored = records
            .iter()
            .map(|record| serde_json::from_slice(&serde_json::to_vec(record).unwrap()).unwrap());
        let whole = |judged: &Judged| (outline(judged), judged.number, judged.finding);
        let (live, replayed) = (verdicts(&live), verdicts(&stored.collect::<Vec<_>>()));
        prop_assert_eq!(
            live.iter().map(whole).collect::<Vec<_>>(),
            replayed.iter().map(whole).collect::<Vec<_>>()
        );
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn interleaving_unrelated_calls_changes_no_verdict() {
    let outcome = TestRunner::new(seeded(CASES)).run(&(plans(), plans()), |(plan, unrelated)| {
        let alone = session(&plan);
        let mut other = World { last_pid: 1000, last_call: 1000, now: 500, ..World::new() };
        play(&mut other, &unrelated, "bb");
        let mut mixed: Vec<_> = alone.iter().chain(&other.records[3..]).cloned().collect();
        mixed.sort_by_key(|record| record.0);
        let own = |records: &[Record]| {
            verdicts(records)
                .iter()
                .filter(|judged| judged.effect.actor.pid < 1000)
                .map(outline)
                .collect::<Vec<_>>()
        };
        prop_assert_eq!(own(&mixed), own(&alone));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn taking_away_an_approval_never_explains_an_effect() {
    let is_explained = |judged: &Judged| judged.ruling.verdict() == Verdict::Explained;
    let outcome = TestRunner::new(seeded(CASES)).run(&plans(), |plan| {
        let records = session(&plan);
        let before = verdicts(&records);
        for (at, Record(time, body)) in records.iter().enumerate() {
            let Body::Call(call) = body else { continue };
            if call.decision.outcome != Outcome::Allowed {
                continue;
            }
            for decision in [allowed(By::Unprompted), refused(By::Person), Decision::default()] {
                let mut changed = records.clone();
                changed[at] =
                    Record(*time, Body::Call(Arc::new(Call { decision, ..Call::clone(call) })));
                for (before, after) in before.iter().zip(verdicts(&changed)) {
                    prop_assert!(
                        is_explained(before) || !is_explained(&after),
                        "{:?}",
                        after.ruling
                    );
                }
            }
        }
        Ok(())
    });
    outcome.unwrap();
}
