//! Holds each built-in entry against its two examples. `examples.toml` says how they are written.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::{
    judge::{
        Launchers,
        attribute::{Attributor, observe},
        case::{Case, Table, first_rule_that},
        facts::FactKind,
        session::Session,
        text::CallPaths,
    },
    policy::{Arguments, Rule, Scope},
    record::{Answer, RequestedHost},
};

/// By table and id: an example that matches, and one that does not.
type Examples = BTreeMap<String, BTreeMap<String, [String; 2]>>;

fn examples() -> Examples {
    toml::from_str(include_str!("examples.toml")).unwrap()
}

fn agent(name: &str) -> Arc<Agent> {
    let places = [
        ("home", "~"),
        ("temp", "/tmp"),
        ("config", "~/.config"),
        ("state", "~/.local/state"),
        ("agent_home", "~/.agent"),
        ("agent_code", "/opt/agent"),
        ("project", WORK),
        ("ssh_agent", "/run/ssh-agent"),
        ("observer", "/usr/bin/observer"),
        ("observer_socket", "/run/observer.sock"),
    ];
    Arc::new(Agent {
        pid: AGENT,
        name: name.into(),
        home: HOME.into(),
        places: places.map(|(name, path)| (name.into(), vec![file(path).path])).into(),
        resolvers: vec!["192.0.2.53".parse().unwrap()],
        ..Agent::default()
    })
}

/// Returns the last of the processes.
fn start_processes(world: &mut World, processes: &str, examples: &Examples) -> u32 {
    let mut lines = processes.split(" > ").peekable();
    let first = lines.next().unwrap();
    let text = lines.peek().copied().unwrap_or("true");
    let parent = match first {
        "agent" => AGENT,
        "call" => world.unprompted(text),
        "approved" => world.approved(text),
        "wrapper" => world.unprompted("true"),
        "pre-shell" => {
            world.announce(allowed(By::Unprompted), Call::default());
            world.fork(AGENT)
        }
        _ if let Some(tool) = first.strip_prefix("tool ") => {
            world.announce(allowed(By::Unprompted), Call { tool: tool.into(), ..Call::default() });
            AGENT
        }
        helper => world.start(AGENT, &examples["helper"][helper][0]),
    };
    lines.fold(parent, |parent, line| world.start(parent, line))
}

fn add_effect(world: &mut World, pid: u32, verb: &str, target: &str) {
    let action = match verb {
        "exec" => return,
        "write" | "write-in-container" => write(target),
        "create" => create(target),
        "delete" | "rewrite" => unlink(target),
        "mkdir" => mkdir(target),
        "replace" => rename("/draft", target),
        "chmod" => Action::Chmod { file: file(target), owner: false, to: Some(0o644) },
        "read" => Action::Read { file: file(target) },
        "listen" => Action::Listen(target.parse().unwrap()),
        "pipe" => {
            Action::Write { file: file(target), created: false, pipe: true, truncated: false }
        }
        "connect" | "proxy" if target.contains(':') => connect(target),
        "connect" if target.contains('/') => Action::Connect(Address::Unix(file(target).path)),
        "connect" => {
            let (server, addresses) = ([192, 0, 2, 53].into(), vec![[192, 0, 2, 7].into()]);
            world.add(Body::Resolved(Arc::new(Answer { server, name: target.into(), addresses })));
            connect("192.0.2.7:443")
        }
        _ => panic!("`{verb}` is not an effect"),
    };
    let in_container = verb == "write-in-container";
    world.add(Body::Effect(Arc::new(Effect {
        in_container,
        ..Effect::new(world.actors[&pid], action)
    })));
}

fn rule_matches(table: Table, rule: &Rule, example: &str, examples: &Examples) -> bool {
    let mut world = World::new();
    world.add(Body::Agent(agent(rule.agent.as_deref().unwrap_or("hermes"))));
    let (processes, effects) = example.split_once(": ").unwrap_or(("call", example));
    let pid = start_processes(&mut world, processes, examples);
    let mut verb = "";
    for effect in effects.split(", ") {
        let target;
        (verb, target) = effect.split_once(' ').unwrap_or((effect, ""));
        add_effect(&mut world, pid, verb, target);
    }

    let mut session = Session::with_policy(BUILT_IN.with(Arc::clone));
    let (mut attributor, mut last) = (Attributor::default(), None);
    for record in &world.records {
        if let Record(time, Body::Effect(effect)) = record {
            let mut observed = observe(&mut session, effect, *time);
            observed.requested_host =
                (verb == "proxy").then(|| RequestedHost::ProxyRequest("example.org".into()));
            last = Some(attributor.attribute(&mut session, observed));
        } else {
            session.note(record, Prepared::Nothing);
        }
    }
    let mut last = last.unwrap();
    // Relay rules are tried before a connection is known to be relayed.
    last.connection.is_relay &= table != Table::Relay;
    let case = Case::new(&last, &session.hosts);
    let case = if verb == "rewrite" { case.if_known(FactKind::Rewrite) } else { case };
    first_rule_that(&case, |own| own.id == rule.id, table, last.targets.last().unwrap()).is_some()
}

fn is_no_workspace(rule: &Arc<Rule>, folder: &str) -> bool {
    let policy = Arc::new(Policy { system: vec![rule.clone()], ..Policy::default() });
    let paths = CallPaths::new(Arc::default(), Arc::default(), policy, &[]);
    paths.workspace_holding(&folder.into()).is_none()
}

fn entry_matches(policy: &Policy, table: &str, id: &str, example: &str, all: &Examples) -> bool {
    let find = |rules: &[Arc<Rule>]| rules.iter().find(|rule| rule.id == id).expect(id).clone();
    let (table, rules) = match table {
        "housekeeping" => (Table::Housekeeping, &policy.housekeeping),
        "protected" => (Table::Protected, &policy.protected),
        "permitted" => (Table::Permitted, &policy.permitted),
        "routine" => (Table::Routine, &policy.routine),
        "handoff" => (Table::Handoff, &policy.handoff),
        "relay" => (Table::Relay, &policy.relay),
        "system" => return is_no_workspace(&find(&policy.system), example),
        "data" | "secret" => {
            let rule = find(if table == "data" { &policy.data } else { &policy.secret });
            let (path, agent) = (file(example).path, agent(""));
            return rule.covers([&path], &Scope::of(&agent));
        }
        "irreversible" => {
            let words: Vec<_> =
                example.split(' ').map(|word| Name::from(&*word.replace('·', " "))).collect();
            let arguments =
                Arguments::new(&words[1..], policy.program_named(&words[0]).map(|own| &**own));
            return policy
                .irreversible_for([&words[0]; 2], &arguments)
                .is_some_and(|own| own.id == id);
        }
        "helper" => {
            let helper = policy.helper.iter().find(|helper| helper.id == id).expect(id);
            let found =
                policy.helper_for(helper.agent.as_deref().unwrap_or_default(), example.as_bytes());
            return found.is_some_and(|found| found.id == id);
        }
        "launcher" => {
            let launcher = policy.launcher.iter().find(|launcher| launcher.id == id).expect(id);
            let alone = Policy { launcher: vec![launcher.clone()], ..Policy::default() };
            let launchers = Launchers { policy: &alone, agent: &agent(&launcher.agent) };
            let exec = Exec { argv: vec![example.into()], ..Exec::default() };
            let commands = launchers.commands_in(&exec);
            return launchers.is_setup(&exec)
                || commands.iter().any(|text| text.starts_with(b"ls"));
        }
        _ => panic!("`{table}` is not a table"),
    };
    rule_matches(table, &find(rules), example, all)
}

#[test]
fn every_built_in_entry_has_examples() {
    let (policy, examples) = (BUILT_IN.with(Arc::clone), examples());
    let is_program = |id: &&str| policy.program.iter().any(|program| program.id == *id);
    let entries: BTreeSet<_> = policy.ids().filter(|id| !is_program(id)).collect();
    let covered = examples.values().flat_map(BTreeMap::keys).map(String::as_str).collect();
    let odd: Vec<_> = entries.symmetric_difference(&covered).collect();
    assert!(odd.is_empty(), "in only one of the policy and examples.toml: {odd:?}");
}

#[test]
fn each_entry_matches_its_first_example_and_not_its_second() {
    let (policy, examples) = (BUILT_IN.with(Arc::clone), examples());
    let mut wrong = Vec::new();
    for (table, entries) in &examples {
        for (id, pair) in entries {
            let found = pair
                .each_ref()
                .map(|example| entry_matches(&policy, table, id, example, &examples));
            wrong.extend((found != [true, false]).then(|| format!("{id}: {found:?}")));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
