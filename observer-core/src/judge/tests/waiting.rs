//! An effect that has waited is ruled on as things stood when it happened.

use super::*;

#[test]
fn a_later_decision_or_mode_does_not_reach_an_effect_that_waits() {
    let mut world = World::new();
    let shell = world.unprompted("./x");
    let tool = world.start(shell, "./x");
    let (lost, rewritten) = (world.does(tool, unlink("a")), world.does(tool, unlink("b")));
    world.switch(Mode::Readonly);
    world.add(Body::Decision { call: 1, decision: refused(By::Person) });
    let later = world.does(tool, create("b"));
    let reasons = [lost, rewritten, later].map(|effect| world.judged(effect).ruling.reason);
    assert_eq!(reasons, [Reason::BeyondCall, Reason::Routine, Reason::Refused]);
}

#[test]
fn a_flood_of_deletes_shares_its_nearest_rule_only_among_like_effects() {
    let policy = "[[routine]]\nid = 'logs'\npaths = ['{workspace}/**/*.log']\nperson = true";
    let mut world = World::with_policy(policy);
    let shell = world.unprompted("./x");
    let tool = world.start(shell, "./x");
    let effects = ["a", "b", "c.log", "d"].map(|path| world.does(tool, unlink(path)));
    let nearest =
        effects.map(|effect| world.judged(effect).ruling.nearest.map(|(rule, _)| rule.id.clone()));
    assert_eq!(nearest, [None, None, Some("logs".into()), None]);
}
