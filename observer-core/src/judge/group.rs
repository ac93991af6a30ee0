//! The third step: unexplained effects with one source and one reason become one finding.

use hashbrown::HashMap;

use super::outbox::{Outbox, UNREPORTED};
use crate::{
    name::Name,
    record::{Action, CallNumber, Mark, Reason, Severity, Stake, Verdict},
    shell,
    verdict::{Judged, Output},
};

/// To lose more than this many is critical.
const MANY_ONLY_COPIES: u32 = 100;
const MAX_OPEN_FINDINGS: usize = 64 * 1024;

/// What the effects of one finding share, besides their reason.
#[derive(PartialEq, Eq, Hash)]
enum Source {
    Call(CallNumber),
    Install(Name),
    /// What the agent started, by its arguments: a hook that runs for each call is one finding.
    Command(blake3::Hash),
    Branch(Mark),
    Process(u32),
}

impl Source {
    fn of(judged: &Judged) -> Self {
        let actor = judged.effect.actor;
        let root = || judged.image.as_ref()?.chain().last()?.exec();
        match (&judged.call, &judged.package, actor.mark) {
            (Some(call), ..) => Self::Call(call.number),
            (None, Some(package), _) => Self::Install(package.clone()),
            (None, None, Some(mark)) => root().map_or(Self::Branch(mark), |root| {
                Self::Command(blake3::hash(&shell::quote(&root.argv)))
            }),
            (None, None, None) => Self::Process(actor.pid),
        }
    }
}

struct Group {
    number: u32,
    only_copies: u32,
}

#[derive(Default)]
pub struct Groups {
    findings: HashMap<(Source, Reason), Group>,
    count: u32,
}

impl Groups {
    /// Sends the verdict out: an unexplained one with its finding, an unknown one after its gap.
    pub fn add(&mut self, mut judged: Box<Judged>, outbox: &mut Outbox) {
        // An unannounced process has had its gap already.
        let is_news = |missing: &&str| *missing != UNREPORTED || judged.is_by_agent;
        if let Some(missing) = judged.ruling.missing.as_deref().filter(is_news) {
            outbox.report_missing(missing);
        }
        if judged.ruling.verdict() == Verdict::Unexplained {
            if self.findings.len() >= MAX_OPEN_FINDINGS {
                self.findings.clear();
            }
            let finding = self.findings.entry((Source::of(&judged), judged.ruling.reason));
            let group = finding.or_insert_with(|| {
                self.count += 1;
                Group { number: self.count, only_copies: 0 }
            });
            judged.finding = Some(group.number);
            let is_folder = matches!(judged.effect.action, Action::Unlink { folder: true, .. });
            if judged.stake == Some(Stake::OnlyCopy) && judged.loss.is_some() && !is_folder {
                group.only_copies = group.only_copies.saturating_add(1);
                if group.only_copies > MANY_ONLY_COPIES {
                    judged.ruling.severity = Some(Severity::Critical);
                }
            }
        }
        outbox.push(Output::Effect(judged));
    }
}
