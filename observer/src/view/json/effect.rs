//! The lines for effects and findings.

use observer_core::{
    finding,
    record::{
        self, Action, By, Created, Mode, Outcome, RaisedBy, Reason, Relation, Severity, Stake,
        State, Triage, Verdict, is_default,
    },
    verdict::{Image, Judged, target_of},
};
use serde::Serialize;

use super::{
    id::{EffectIds, Id},
    names::{
        Address, Argv, ContainerPath, Cwd, Given, Path, Program, Script, Source, SourceGiven,
        Target,
    },
};
use crate::view::{report::Report, words};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Effect<'a> {
    /// Its number gives the order in which effects happened.
    id: Id<'a>,
    #[serde(flatten)]
    kind: Kind<'a>,
    call: Option<Id<'a>>,
    verdict: Verdict,
    reason: Reason,
    /// What there was to lose in the file that it deleted or changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    stake: Option<Stake>,
    /// That file's content is gone.
    #[serde(skip_serializing_if = "is_default")]
    lost: bool,
    time: jiff::Timestamp,
    pid: u32,
    #[serde(flatten)]
    program: Option<Program<'a>>,
    /// 0 on success.
    errno: i32,
    /// The name of `errno`.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Its call had ended.
    late: bool,
    /// Without a `container_path`, the file is then the container's own.
    #[serde(skip_serializing_if = "is_default")]
    in_container: bool,
    /// The mode that forbids it.
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<Mode>,
    /// The id of the policy's rule that applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    severity: Option<Severity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finding: Option<Id<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Kind<'a> {
    Exec {
        #[serde(flatten)]
        file: File<'a>,
        #[serde(flatten)]
        started: Option<Started<'a>>,
    },
    /// Opened for writing, or truncated.
    Write {
        #[serde(flatten)]
        file: File<'a>,
        created: bool,
        /// It was emptied, or cut to a length.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        truncated: bool,
    },
    Unlink {
        #[serde(flatten)]
        file: File<'a>,
        folder: bool,
    },
    Rename {
        #[serde(flatten)]
        file: File<'a>,
        #[serde(flatten)]
        from: Source<'a>,
        #[serde(flatten)]
        from_given: Option<SourceGiven<'a>>,
        #[serde(skip_serializing_if = "is_default")]
        exchange: bool,
    },
    Create {
        #[serde(flatten)]
        file: File<'a>,
        what: Created,
        #[serde(flatten)]
        target: Option<Target<'a>>,
    },
    Chmod {
        #[serde(flatten)]
        file: File<'a>,
        /// In octal, such as `0644`.
        #[serde(skip_serializing_if = "Option::is_none")]
        new_mode: Option<String>,
    },
    Chown {
        #[serde(flatten)]
        file: File<'a>,
        /// A user's id. Absent if only the group changed.
        #[serde(skip_serializing_if = "Option::is_none")]
        new_owner: Option<u32>,
    },
    /// A secret, or a file that a refused call asked for, was opened for reading or linked to.
    Read(File<'a>),
    /// A process outside the session was signalled. The path is its executable.
    Signal {
        #[serde(flatten)]
        file: File<'a>,
        /// Such as `SIGTERM`.
        signal: String,
        target_pid: u32,
    },
    /// A TCP port was opened to other machines.
    Listen(Address<'a>),
    Connect {
        #[serde(flatten)]
        address: Address<'a>,
        /// Its name.
        #[serde(skip_serializing_if = "Option::is_none")]
        host: Option<&'a str>,
        #[serde(skip_serializing_if = "is_default")]
        datagram: bool,
        /// A tool spoke to the observer as if it were its agent.
        #[serde(skip_serializing_if = "is_default")]
        forged_report: bool,
    },
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct File<'a> {
    #[serde(flatten)]
    path: Path<'a>,
    #[serde(flatten)]
    container_path: Option<ContainerPath<'a>>,
    #[serde(flatten)]
    given: Option<Given<'a>>,
    /// Its folders were resolved afterwards.
    #[serde(skip_serializing_if = "is_default")]
    best_effort: bool,
    /// Only its end is known.
    #[serde(skip_serializing_if = "is_default")]
    partial: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Started<'a> {
    #[serde(flatten)]
    script: Option<Script<'a>>,
    #[serde(flatten)]
    cwd: Cwd<'a>,
    #[serde(flatten)]
    argv: Argv<'a>,
    argv_cut: bool,
    /// The true length of argv.
    argv_bytes: u32,
    #[serde(skip_serializing_if = "is_default")]
    fileless: bool,
    #[serde(skip_serializing_if = "is_default")]
    gains_privilege: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Finding<'a> {
    id: Id<'a>,
    reason: Reason,
    severity: Severity,
    state: State,
    /// Who last closed it, when and why. If it has grown since, it is open again.
    #[serde(skip_serializing_if = "Option::is_none")]
    triage: Option<&'a Triage>,
    /// That of its gravest effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    stake: Option<Stake>,
    /// What happened, in a sentence that is safe to print.
    summary: String,
    why: String,
    /// How many of its losses `observer restore` can bring back, and has. Absent if it lost nothing, or nothing is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    restorable: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    restored: Option<u64>,
    call: Option<Id<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<&'a str>,
    /// The decision as it stood then.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<By>,
    time: jiff::Timestamp,
    /// From the agent's child down to the one that caused its gravest effect.
    processes: Vec<Process<'a>>,
    related: Vec<Related<'a>>,
    count: u64,
    effects: EffectIds<'a>,
    /// Absent if the session has format 1, and was not judged again.
    #[serde(skip_serializing_if = "Option::is_none")]
    raised_by: Option<&'a RaisedBy>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Process<'a> {
    pid: u32,
    #[serde(flatten)]
    program: Program<'a>,
    #[serde(flatten)]
    argv: Argv<'a>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Related<'a> {
    relation: Relation,
    call: Id<'a>,
}

impl<'a> From<&'a record::File> for File<'a> {
    fn from(file: &'a record::File) -> Self {
        Self {
            path: file.outer_path().into(),
            container_path: file.host.as_ref().map(|_| (&file.path).into()),
            given: file.given.as_ref().map(Into::into),
            best_effort: file.best_effort,
            partial: file.partial,
        }
    }
}

impl<'a> Kind<'a> {
    fn new(judged: &'a Judged) -> Self {
        let effect = &judged.effect;
        let connection = |address, forged_report| Self::Connect {
            address: Address::owning(&address),
            host: judged.host.as_deref(),
            datagram: effect.datagram,
            forged_report,
        };
        match &effect.action {
            Action::Exec(exec) => Self::Exec {
                file: (&exec.file).into(),
                started: (effect.errno == 0).then(|| Started {
                    script: exec.script.as_ref().map(Into::into),
                    cwd: (&exec.cwd).into(),
                    argv: exec.argv[..].into(),
                    argv_cut: exec.argv_cut,
                    argv_bytes: exec.argv_bytes,
                    fileless: exec.fileless,
                    gains_privilege: exec.gains_privilege,
                }),
            },
            Action::Write { file, created, truncated, .. } => {
                Self::Write { file: file.into(), created: *created, truncated: *truncated }
            }
            Action::Unlink { file, folder } => Self::Unlink { file: file.into(), folder: *folder },
            Action::Rename { file, from, exchange, .. } => Self::Rename {
                file: file.into(),
                from: from.outer_path().into(),
                from_given: from.given.as_ref().map(Into::into),
                exchange: *exchange,
            },
            Action::Create { file, what, target } => Self::Create {
                file: file.into(),
                what: *what,
                target: target.as_ref().map(Into::into),
            },
            Action::Chmod { file, owner: false, to } => {
                Self::Chmod { file: file.into(), new_mode: to.map(|mode| format!("{mode:04o}")) }
            }
            Action::Chmod { file, owner: true, to } => {
                Self::Chown { file: file.into(), new_owner: to.filter(|user| *user != u32::MAX) }
            }
            Action::Read { file } => Self::Read(file.into()),
            Action::Signal { file, signal, pid } => Self::Signal {
                file: file.into(),
                signal: words::signal_name(*signal),
                target_pid: *pid,
            },
            Action::Listen(_) => Self::Listen(Address::owning(&target_of(judged))),
            Action::Connect(address) => connection(address.to_name(), false),
            Action::Forgery { .. } => connection(target_of(judged), true),
        }
    }
}

impl<'a> Effect<'a> {
    pub fn new(report: &'a Report, judged: &'a Judged) -> Self {
        let (effect, ruling) = (&judged.effect, &judged.ruling);
        Self {
            id: Id::new(report, 'e', judged.number),
            kind: Kind::new(judged),
            call: judged.call.as_ref().map(|call| Id::new(report, 'c', call.number)),
            verdict: ruling.verdict(),
            reason: ruling.reason,
            stake: judged.stake,
            lost: judged.loss.is_some(),
            time: report.tally.wall_time(judged.time),
            pid: effect.actor.pid,
            program: judged.image.as_ref().map(|image| (&image.program.path).into()),
            errno: effect.errno,
            error: (effect.errno != 0).then(|| words::errno_name(effect.errno)),
            late: judged.late,
            in_container: effect.in_container,
            mode: ruling.mode,
            rule: ruling.rule.as_ref().map(|rule| &*rule.id),
            severity: ruling.severity,
            finding: judged.finding.map(|number| Id::new(report, 'f', number)),
        }
    }
}

impl<'a> Finding<'a> {
    pub fn new(report: &'a Report, finding: &'a finding::Finding) -> Self {
        let lead = &finding.lead;
        let process = |image: &'a Image| Process {
            pid: image.pid(),
            program: (&image.program.path).into(),
            argv: image.exec().map_or(&[][..], |exec| &exec.argv).into(),
        };
        let related = finding
            .related
            .iter()
            .map(|&(relation, call)| Related { relation, call: Id::new(report, 'c', call) });
        Self {
            id: Id::new(report, 'f', finding.number),
            reason: finding.reason,
            severity: finding.severity,
            state: finding.state(),
            triage: finding.closed.as_ref().map(|own| &*own.triage),
            stake: lead.stake,
            summary: finding.sentence(&report.id),
            why: words::because(lead),
            restorable: finding.remedy.lost().map(|_| finding.remedy.restorable()),
            restored: finding.remedy.lost().map(|_| finding.remedy.restored()),
            call: lead.call.as_ref().map(|call| Id::new(report, 'c', call.number)),
            conversation: lead
                .call
                .as_ref()
                .map(|call| &*call.conversation)
                .filter(|own| !own.is_empty()),
            outcome: lead.call.as_ref().map(|_| lead.decision.outcome),
            by: lead.call.as_ref().map(|_| lead.decision.by),
            time: report.tally.wall_time(lead.time),
            processes: words::chain(lead).into_iter().map(process).collect(),
            related: related.collect(),
            count: finding.count,
            effects: EffectIds(&report.id, report.effects_of(finding)),
            raised_by: finding.raised_by.as_ref(),
        }
    }

    /// Lists no more than the first `most` of its effects.
    pub fn with_first_effects(mut self, most: usize) -> Self {
        self.effects.1 = self.effects.1.get(..most).unwrap_or(self.effects.1);
        self
    }
}
