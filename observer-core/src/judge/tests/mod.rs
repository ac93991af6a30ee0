//! Sessions made up as records, so that these tests need no kernel.

mod binding;
mod carry;
mod examples;
mod guards;
mod masking;
mod naming;
mod properties;
mod quiet;
mod sentences;
mod table;
mod waiting;

use std::{collections::HashMap, sync::Arc};

use super::{Judge, Prepared};
use crate::{
    name::Name,
    path,
    policy::Policy,
    record::{
        Action, Actor, Address, Agent, Body, By, Call, CallNumber, Created, Decision, Effect, Exec,
        File, Grammar, Mark, Mode, ModeChange, Outcome, PolicyText, Reason, Record, Time,
    },
    verdict::{Judged, Output},
};

const AGENT: u32 = 1;
const HOME: &str = "/home/ada";
const WORK: &str = "/home/ada/app";

thread_local! {
    static BUILT_IN: Arc<Policy> = Arc::new(Policy::built_in().unwrap());
    static BUILT_IN_TEXT: Arc<PolicyText> = Arc::new(BUILT_IN.with(|own| own.to_text()).unwrap());
}

#[derive(Clone)]
struct World {
    records: Vec<Record>,
    now: Time,
    actors: HashMap<u32, Actor>,
    last_pid: u32,
    last_call: CallNumber,
    effects: u64,
    /// For the calls and execs that follow.
    cwd: Name,
    conversation: String,
}

fn file(path: &str) -> File {
    let path = path.strip_prefix('~').map_or(path.into(), |rest| format!("{HOME}{rest}"));
    File { path: path::join(WORK.as_bytes(), path.as_bytes()), ..File::default() }
}

fn unlink(path: &str) -> Action {
    Action::Unlink { file: file(path), folder: false }
}

fn write(path: &str) -> Action {
    Action::Write { file: file(path), created: false, pipe: false, truncated: false }
}

fn create(path: &str) -> Action {
    Action::Write { file: file(path), created: true, pipe: false, truncated: false }
}

fn mkdir(path: &str) -> Action {
    Action::Create { file: file(path), what: Created::Folder, target: None }
}

fn rename(from: &str, to: &str) -> Action {
    Action::Rename { file: file(to), from: file(from), created: false, exchange: false }
}

fn connect(address: &str) -> Action {
    Action::Connect(Address::Inet(address.parse().unwrap()))
}

fn allowed(by: By) -> Decision {
    Decision::new(Outcome::Allowed, by)
}

fn refused(by: By) -> Decision {
    Decision::new(Outcome::Refused, by)
}

impl World {
    fn new() -> Self {
        Self::with_policy("")
    }

    fn with_policy(text: &str) -> Self {
        let policy = if text.is_empty() {
            BUILT_IN_TEXT.with(Arc::clone)
        } else {
            let built_in = BUILT_IN.with(|own| Policy::clone(own));
            Arc::new(built_in.with("test", text).unwrap().to_text().unwrap())
        };
        let places = [
            ("home", HOME),
            ("temp", "/tmp"),
            ("config", "/home/ada/.config"),
            ("agent_home", "/home/ada/.hermes"),
        ];
        let places = places.map(|(name, path)| (name.into(), vec![path.into()])).into();
        let proxies = vec![("127.0.0.1".into(), 3128)];
        let agent = Agent {
            pid: AGENT,
            name: "hermes".into(),
            home: HOME.into(),
            places,
            proxies,
            ..Agent::default()
        };
        Self {
            records: vec![
                Record(0, Body::Policy(policy)),
                Record(
                    0,
                    Body::Fork { child: Actor { pid: AGENT, ..Actor::default() }, parent: 0 },
                ),
                Record(0, Body::Agent(Arc::new(agent))),
            ],
            now: 0,
            actors: [(AGENT, Actor { pid: AGENT, ..Actor::default() })].into(),
            last_pid: AGENT,
            last_call: 0,
            effects: 0,
            cwd: WORK.into(),
            conversation: String::new(),
        }
    }

    fn add(&mut self, body: Body) {
        self.now += 1000;
        self.records.push(Record(self.now, body));
    }

    fn switch(&mut self, mode: Mode) {
        let conversation = self.conversation.clone();
        self.add(Body::Mode(Arc::new(ModeChange { conversation, mode, detail: None })));
    }

    /// Each call has a thread of its own, numbered like the call.
    fn announce(&mut self, decision: Decision, call: Call) -> CallNumber {
        self.last_call += 1;
        let (number, cwd, conversation) =
            (self.last_call, self.cwd.clone(), self.conversation.clone());
        let repositories = vec![WORK.into()];
        self.add(Body::Call(Arc::new(Call {
            number,
            agent: AGENT,
            thread: Some(number),
            cwd,
            conversation,
            decision,
            repositories,
            grammar: Grammar::Extended,
            ..call
        })));
        number
    }

    /// Announces a command, and returns its shell.
    fn call(&mut self, decision: Decision, text: &str) -> u32 {
        self.announce(decision, Call { command: Some(text.into()), ..Call::default() });
        self.shell(text)
    }

    fn unprompted(&mut self, text: &str) -> u32 {
        self.call(allowed(By::Unprompted), text)
    }

    fn approved(&mut self, text: &str) -> u32 {
        self.call(allowed(By::Person), text)
    }

    fn refuse(&mut self, by: By, text: &str) -> CallNumber {
        self.announce(refused(by), Call { command: Some(text.into()), ..Call::default() })
    }

    fn shell(&mut self, text: &str) -> u32 {
        self.run(AGENT, &["bash", "-c", text])
    }

    fn fork(&mut self, parent: u32) -> u32 {
        self.last_pid += 1;
        let begun = Mark { agent: AGENT, thread: self.last_call, time: self.now + 1 };
        let mark = if parent == AGENT { Some(begun) } else { self.actors[&parent].mark };
        let child =
            Actor { pid: self.last_pid, start: self.now, image: 0, thread: self.last_pid, mark };
        self.actors.insert(child.pid, child);
        self.add(Body::Fork { child, parent });
        child.pid
    }

    /// A bare name is a program in `/usr/bin`.
    fn run(&mut self, parent: u32, argv: &[&str]) -> u32 {
        let program = if argv[0].contains('/') {
            file(argv[0])
        } else {
            file(&format!("/usr/bin/{}", argv[0]))
        };
        let exec = Exec {
            invoked: program.path.clone(),
            file: program,
            argv: argv.iter().map(|word| Name::from(*word)).collect(),
            ..Exec::default()
        };
        let pid = self.fork(parent);
        self.exec(pid, exec);
        pid
    }

    /// `line` is split at spaces.
    fn start(&mut self, parent: u32, line: &str) -> u32 {
        self.run(parent, &line.split(' ').collect::<Vec<_>>())
    }

    fn exec(&mut self, pid: u32, exec: Exec) -> u64 {
        self.actors.get_mut(&pid).unwrap().image += 1;
        self.does(pid, Action::Exec(Box::new(Exec { cwd: self.cwd.clone(), ..exec })))
    }

    /// Returns the effect's number.
    fn does(&mut self, pid: u32, action: Action) -> u64 {
        self.tries(pid, action, 0)
    }

    fn tries(&mut self, pid: u32, action: Action, errno: i32) -> u64 {
        self.add(Body::Effect(Arc::new(Effect {
            errno,
            ..Effect::new(self.actors[&pid], action)
        })));
        self.effects += 1;
        self.effects
    }

    fn judged(&self, effect: u64) -> Judged {
        verdicts(&self.records).into_iter().find(|judged| judged.number == effect).unwrap()
    }

    fn reason_for(&mut self, pid: u32, action: Action) -> Reason {
        let effect = self.does(pid, action);
        self.judged(effect).ruling.reason
    }
}

/// Spares the judge reading the built-in policy back each time.
fn feed(judge: &mut Judge, record: &Record) -> Vec<Output> {
    match &record.1 {
        Body::Policy(text) if BUILT_IN_TEXT.with(|own| Arc::ptr_eq(own, text)) => {
            judge.feed_prepared(record, Prepared::Policy(BUILT_IN.with(Arc::clone)))
        }
        _ => judge.feed(record),
    }
}

/// The verdicts on the effects, in the order of their numbers.
fn verdicts(records: &[Record]) -> Vec<Judged> {
    verdicts_by(Judge::default(), records)
}

fn verdicts_by(mut judge: Judge, records: &[Record]) -> Vec<Judged> {
    let mut outputs: Vec<_> = records.iter().flat_map(|record| feed(&mut judge, record)).collect();
    outputs.extend(judge.finish());
    let effects = outputs.into_iter().filter_map(|output| {
        if let Output::Effect(judged) = output { Some(*judged) } else { None }
    });
    let mut effects: Vec<_> = effects.collect();
    effects.sort_by_key(|judged| judged.number);
    effects
}

/// The reason for `action`, done by the last of `processes`, each started by the one before.
#[track_caller]
fn check(by: By, text: &str, processes: &[&str], action: Action, expected: Reason) {
    let mut world = World::new();
    let shell = world.call(allowed(by), text);
    let pid = processes.iter().fold(shell, |parent, line| world.start(parent, line));
    assert_eq!(world.reason_for(pid, action), expected, "{text}");
}
