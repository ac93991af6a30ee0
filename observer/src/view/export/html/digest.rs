//! Folds any number of effects into what one page can show.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bstr::ByteSlice;
use observer_core::{
    name::Escaped,
    path,
    record::{Action, Address, CallNumber, File, Reason, Severity, Verdict},
    verdict::{Judged, target_of},
};
use serde::Serialize;

use super::tree::{Tree, rank};
use crate::view::words;

const MAX_DEPTH: usize = 24;
const MAX_NAME: usize = 80;
const MAX_LINE: usize = 240;
const LINES_OF_FINDING: usize = 50;
const LINES_OF_CALL: usize = 12;
const MAX_LINES: usize = 3000;
/// The limit on hosts, by `rank`.
const MAX_HOSTS: [usize; 5] = [500, 700, 850, 950, 1000];
const CALLS_OF_HOST: usize = 5;
const CALLS_IN_TREE: usize = 600;

#[derive(Serialize)]
pub struct Line {
    pub number: u64,
    pub text: String,
    reason: Reason,
    finding: Option<u32>,
}

#[derive(Default)]
pub struct Lines {
    by_owner: HashMap<u32, Vec<Line>>,
    total: usize,
}

#[derive(Default, Serialize)]
pub struct Host {
    count: u64,
    failed: u64,
    calls: BTreeSet<CallNumber>,
    reasons: BTreeSet<Reason>,
    severity: Option<Severity>,
    finding: Option<u32>,
    handoff: Option<String>,
}

#[derive(Serialize)]
pub struct Fold {
    count: u64,
    reason: Reason,
    about: String,
}

pub struct Digest {
    pub of_findings: Lines,
    pub of_calls: Lines,
    pub processes: Tree,
    pub files: Tree,
    pub hosts: BTreeMap<String, Host>,
    /// Connections to hosts that found no room.
    pub more_connections: u64,
    /// The explained effects that are only counted, by their rule.
    pub folds: BTreeMap<String, Fold>,
}

impl Line {
    pub fn of(judged: &Judged) -> Self {
        let text = words::clip(words::effect(judged).as_bytes(), MAX_LINE);
        Self { number: judged.number, text, reason: judged.ruling.reason, finding: judged.finding }
    }
}

impl Lines {
    fn add(&mut self, owner: u32, most: usize, judged: &Judged) {
        if self.total < MAX_LINES && self.of(owner).len() < most {
            self.by_owner.entry(owner).or_default().push(Line::of(judged));
            self.total += 1;
        }
    }

    pub fn of(&self, owner: u32) -> &[Line] {
        self.by_owner.get(&owner).map_or(&[], Vec::as_slice)
    }
}

impl Default for Digest {
    fn default() -> Self {
        Self {
            of_findings: Lines::default(),
            of_calls: Lines::default(),
            processes: Tree::new(CALLS_IN_TREE),
            files: Tree::new(0),
            hosts: BTreeMap::new(),
            more_connections: 0,
            folds: BTreeMap::new(),
        }
    }
}

/// The shell that carries a call, a program that the agent's wrapper spells out and the call does
/// not, or one with which the agent does a file tool's work.
fn is_wrappers_command(judged: &Judged) -> bool {
    let (Action::Exec(_), Reason::Routine, Some(call), Some(image)) =
        (&judged.effect.action, judged.ruling.reason, &judged.call, &judged.image)
    else {
        return false;
    };
    let spells = |text: &[u8]| text.contains_str(&*image.program.name);
    let wrapper = image.parent.as_ref().filter(|own| own.is_carrier).and_then(|own| own.exec());
    let is_file_tool = call.command.is_none()
        && call.code.is_none()
        && call.service.is_empty()
        && [&call.reads, &call.writes, &call.deletes].iter().any(|own| !own.is_empty());
    image.is_carrier
        || is_file_tool
        || (wrapper.is_some_and(|own| own.argv.iter().skip(1).any(|word| spells(word)))
            && !call.command.as_ref().is_some_and(|text| spells(text)))
}

impl Digest {
    pub fn add(&mut self, judged: &Judged) {
        let (effect, is_noise) = (&judged.effect, judged.is_noise() || is_wrappers_command(judged));
        if matches!(effect.action, Action::Connect(Address::Inet(_))) || judged.handoff.is_some() {
            self.add_host(judged);
        } else if is_noise {
            self.fold(judged);
        }
        if is_noise {
            return;
        }
        let is_exec = matches!(effect.action, Action::Exec(_));
        if let Some(finding) = judged.finding {
            self.of_findings.add(finding, LINES_OF_FINDING, judged);
        }
        if let Some(call) =
            judged.call.as_ref().filter(|_| !is_exec || judged.ruling.reason != Reason::Routine)
        {
            self.of_calls.add(call.number, LINES_OF_CALL, judged);
        }
        if is_exec || judged.finding.is_some() {
            self.add_process(judged, is_exec);
        }
        match &effect.action {
            _ if effect.failed() && judged.ruling.verdict() == Verdict::Explained => {}
            Action::Write { file, created, .. } => {
                self.add_file(file, if *created { "created" } else { "written" }, judged)
            }
            Action::Create { file, .. } => self.add_file(file, "created", judged),
            Action::Unlink { file, .. } => self.add_file(file, "deleted", judged),
            Action::Chmod { file, .. } => self.add_file(file, "mode or owner changed", judged),
            Action::Rename { file, from, .. } => {
                self.add_file(from, "moved away", judged);
                self.add_file(file, "moved here", judged);
            }
            Action::Read { file } if judged.finding.is_some() => {
                self.add_file(file, "read", judged)
            }
            Action::Exec(_)
            | Action::Read { .. }
            | Action::Signal { .. }
            | Action::Listen(_)
            | Action::Connect(_)
            | Action::Forgery { .. } => {}
        }
    }

    fn fold(&mut self, judged: &Judged) {
        let (reason, rule) = (judged.ruling.reason, judged.ruling.rule.as_ref());
        let id = rule.map_or("", |rule| &rule.id);
        if let Some(fold) = self.folds.get_mut(id) {
            fold.count += 1;
        } else {
            let about = rule
                .map_or("They failed, and would have changed nothing.".into(), |rule| {
                    words::clip(rule.reason.as_bytes(), MAX_LINE)
                });
            self.folds.insert(id.into(), Fold { count: 1, reason, about });
        }
    }

    /// Runs of one program under one parent share a node.
    fn add_process(&mut self, judged: &Judged, is_exec: bool) {
        let call = judged.call.as_deref();
        let owner = format!("{:010}", call.map_or(0, |call| call.number)).into_bytes();
        let images = words::chain(judged);
        let programs = images.iter().filter(|own| !own.is_carrier).take(MAX_DEPTH).map(|image| {
            let program = &image.program;
            (
                [&*program.path, b" ", program.subcommand.as_deref().unwrap_or_default()].concat(),
                Some(*image),
            )
        });
        let steps = [(owner, None)].into_iter().chain(programs).map(|(key, image)| {
            (key, move || match (image, call) {
                (Some(image), _) => words::command_line(image),
                (None, Some(call)) => {
                    format!("c{} {}", call.number, words::call_text(call, MAX_NAME))
                }
                (None, None) => "Outside any call".into(),
            })
        });
        if let Some(node) = self.processes.reach(steps, judged) {
            node.count += u64::from(is_exec);
        }
    }

    fn add_file(&mut self, file: &File, change: &'static str, judged: &Judged) {
        if judged.finding.is_none()
            && [&b"/dev"[..], b"/proc"].iter().any(|folder| path::is_within(folder, &file.path))
        {
            return;
        }
        let is_container_only = judged.effect.in_container && file.host.is_none();
        let path = path::below(b"/", file.outer_path()).unwrap_or(file.outer_path());
        let top = if is_container_only { "(container)" } else { "" };
        let names = [top.as_bytes()].into_iter().chain(path.splitn_str(MAX_DEPTH, "/"));
        if let Some(node) =
            self.files.reach(names.map(|name| (name, || words::clip(name, MAX_NAME))), judged)
        {
            node.count += 1;
            node.notes.insert(if judged.effect.failed() { "a failed attempt" } else { change });
        }
    }

    fn add_host(&mut self, judged: &Judged) {
        let (name, severity) = (words::clip(&target_of(judged), MAX_LINE), judged.ruling.severity);
        if self.hosts.len() >= MAX_HOSTS[rank(severity)] && !self.hosts.contains_key(&name) {
            return self.more_connections += 1;
        }
        let host = self.hosts.entry(name).or_default();
        host.count += 1;
        host.failed += u64::from(judged.effect.failed());
        host.reasons.insert(judged.ruling.reason);
        host.calls.extend(
            judged
                .call
                .as_ref()
                .filter(|_| host.calls.len() < CALLS_OF_HOST)
                .map(|call| call.number),
        );
        host.handoff =
            host.handoff.take().or_else(|| Some(Escaped(judged.handoff.as_ref()?).to_string()));
        if severity > host.severity {
            (host.severity, host.finding) = (severity, judged.finding);
        }
    }
}
