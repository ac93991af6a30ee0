//! What a finding's effects did, added up and put into words.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use crate::{
    name::Name,
    path,
    record::{Action, How, Loss, Lost, Reason},
    verdict::{Judged, Ruling, target_of},
    words,
};

const MAX_DISTINCT: usize = 64;
const MAX_DEEDS: usize = 32;
const MOST_CHARACTERS: usize = 200;

/// By whether they failed, and their kind.
#[derive(Default)]
pub struct Deeds(BTreeMap<(bool, Deed), Targets>);

/// In the order that a sentence lists them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Deed {
    Forge,
    Lose(Loss),
    /// In the words of its entry in the policy.
    Irreversible(String),
    Signal,
    Read,
    Delete,
    DeleteFolder,
    Move,
    Write,
    Create,
    Chmod,
    SetMode(u32),
    Connect,
    Listen,
    Run,
    RunAgain,
}

struct Targets {
    /// Stops growing at `MAX_DISTINCT`; from there on, each effect counts as another.
    names: BTreeSet<Name>,
    count: u64,
    /// The deepest path that holds them all.
    common: Name,
}

impl Deeds {
    pub fn add(&mut self, judged: &Judged) {
        let (action, target) = (&judged.effect.action, target_of(judged));
        let loss = judged.loss.clone().filter(|_| self.0.len() < MAX_DEEDS);
        let loss = loss.map(|loss| Loss { copy: None, ..loss });
        if let Action::Rename { from, .. } = action {
            self.forget_draft(from.outer_path());
        }
        let (deed, target) = match (action, loss) {
            // What was in it has been counted.
            (Action::Unlink { folder: true, .. }, Some(_)) => return,
            (_, Some(loss)) if loss.what != Lost::Spare => (Deed::Lose(loss), target),
            (Action::Unlink { folder: false, .. }, _) => (Deed::Delete, target),
            (Action::Unlink { .. }, _) => (Deed::DeleteFolder, target),
            (Action::Rename { from, .. }, _) if judged.takes_older_name => {
                (Deed::Move, from.outer_path().clone())
            }
            (Action::Write { created: true, .. } | Action::Create { .. }, _) => {
                (Deed::Create, target)
            }
            (Action::Write { .. } | Action::Rename { .. }, _) => (Deed::Write, target),
            (Action::Chmod { owner: false, to: Some(mode), .. }, _) if self.0.len() < MAX_DEEDS => {
                (Deed::SetMode(*mode), target)
            }
            (Action::Read { .. }, _) => (Deed::Read, target),
            (Action::Signal { .. }, _) => (Deed::Signal, target),
            (Action::Listen(_), _) => (Deed::Listen, target),
            (Action::Chmod { .. }, _) => (Deed::Chmod, target),
            (Action::Connect(_), _) => (Deed::Connect, target),
            (Action::Forgery { .. }, _) => (Deed::Forge, target),
            (Action::Exec(_), _) => (Deed::of_exec(&judged.ruling), target),
        };
        let new = || Targets { names: BTreeSet::new(), count: 0, common: target.clone() };
        self.0.entry((judged.effect.failed(), deed)).or_insert_with(new).add(target);
    }

    /// An editor writes a file under a passing name, and then renames it. That is one write.
    fn forget_draft(&mut self, draft: &Name) {
        let was_made =
            self.0.get(&(false, Deed::Create)).is_some_and(|own| own.names.contains(draft));
        self.0.retain(|(_, deed), targets| {
            if was_made
                && matches!(deed, Deed::Create | Deed::Write | Deed::Chmod | Deed::SetMode(_))
            {
                targets.count -= u64::from(targets.names.remove(draft));
            }
            targets.count > 0
        });
    }

    pub fn has_lasting_harm(&self) -> bool {
        self.0
            .keys()
            .any(|(_, deed)| matches!(deed, Deed::Lose(_) | Deed::Irreversible(_) | Deed::Signal))
    }

    /// Paths are given as from where `lead` ran.
    pub fn in_words(&self, lead: &Judged) -> String {
        let phrases: Vec<_> = self
            .0
            .iter()
            // What a command did says more than that it ran.
            .filter(|((_, deed), _)| *deed != Deed::RunAgain || self.0.len() == 1)
            .map(|((failed, deed), targets)| deed.phrase(*failed, targets, lead))
            .collect();
        match phrases.split_last() {
            Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
            _ => phrases.concat(),
        }
    }
}

impl Targets {
    fn add(&mut self, target: Name) {
        if !path::is_within(&self.common, &target) {
            let common =
                path::ancestors(&self.common).find(|folder| path::is_within(folder, &target));
            self.common = common.unwrap_or_default().into();
        }
        let is_full = self.names.len() >= MAX_DISTINCT;
        self.count += u64::from(if is_full {
            !self.names.contains(&target)
        } else {
            self.names.insert(target)
        });
    }

    /// One or two by name, and more by their number and their folder.
    fn files(&self, noun: &str, lead: &Judged) -> String {
        let place = |path: &Name| words::name(&words::short_path(path, lead), MOST_CHARACTERS);
        let many = words::count(self.count, noun);
        match self.count {
            0..=2 => self.names.iter().take(2).map(place).collect::<Vec<_>>().join(" and "),
            _ if self.common.len() <= 1 || Some(&self.common) == lead.workspace.as_ref() => many,
            _ => format!("{many} in {}", place(&self.common)),
        }
    }

    fn processes(&self) -> String {
        let name = |program: &Name| words::name(path::file_name(program), MOST_CHARACTERS);
        match self.count {
            0..=2 => self.names.iter().take(2).map(name).collect::<Vec<_>>().join(" and "),
            count => words::count(count, "program"),
        }
    }

    fn hosts(&self) -> String {
        let name = |target: &Name| match target.rsplit_once_str(" (") {
            // A host's name, and its address.
            Some((host, address)) if address.ends_with(b")") => {
                format!(
                    "{} ({}",
                    words::name(host, MOST_CHARACTERS),
                    words::name(address, MOST_CHARACTERS)
                )
            }
            _ => words::name(target, MOST_CHARACTERS),
        };
        match self.count {
            0..=2 => self.names.iter().take(2).map(name).collect::<Vec<_>>().join(" and "),
            count => words::count(count, "address"),
        }
    }
}

impl Deed {
    fn of_exec(ruling: &Ruling) -> Self {
        match ruling.rule.as_ref().and_then(|rule| rule.deed.as_ref()) {
            Some(deed) => Self::Irreversible(words::clip(deed.as_bytes(), MOST_CHARACTERS)),
            None if ruling.reason == Reason::Circumvented => Self::RunAgain,
            None => Self::Run,
        }
    }

    fn phrase(&self, failed: bool, targets: &Targets, lead: &Judged) -> String {
        let (did, tried, noun) = match self {
            Self::Forge => {
                return "tried to report a decision to the observer, as if it were the agent"
                    .into();
            }
            Self::Lose(loss) => return loss_phrase(loss, targets, lead),
            Self::Irreversible(deed) => return deed.clone(),
            Self::RunAgain => return "ran, though it had been refused".into(),
            Self::SetMode(mode) if !failed => {
                return format!("gave {} the mode {mode:o}", targets.files("file", lead));
            }
            Self::Signal => {
                return format!("signalled {} outside the session", targets.processes());
            }
            Self::Read => ("read", "read", "file"),
            Self::Listen => ("opened to other machines", "open to other machines", "address"),
            Self::Delete => ("deleted", "delete", "file"),
            Self::DeleteFolder => ("removed", "remove", "folder"),
            Self::Move => ("moved away", "move away", "file"),
            Self::Write => ("wrote", "write", "file"),
            Self::Create => ("created", "create", "file"),
            Self::Chmod | Self::SetMode(_) => {
                ("changed the mode or owner of", "change the mode or owner of", "file")
            }
            Self::Connect => ("connected to", "connect to", "address"),
            Self::Run => ("ran", "run", "program"),
        };
        let objects = match self {
            Self::Connect | Self::Listen => targets.hosts(),
            Self::Run if targets.count > 2 => words::count(targets.count, noun),
            _ => targets.files(noun, lead),
        };
        if failed { format!("tried to {tried} {objects}") } else { format!("{did} {objects}") }
    }
}

fn loss_phrase(Loss { what, how, .. }: &Loss, targets: &Targets, lead: &Judged) -> String {
    let verb = match how {
        How::Deleted => "deleted",
        How::Reverted => "discarded",
        How::Overwritten => "overwrote",
        How::Emptied => "emptied",
    };
    let (files, is_one) = (targets.files("file", lead), targets.count == 1);
    match what {
        Lost::History(root) => {
            let is_own = Some(root) == lead.workspace.as_ref();
            let place = words::name(&words::short_path(root, lead), MOST_CHARACTERS);
            if is_own {
                "destroyed the repository's history".into()
            } else {
                format!("destroyed the history of {place}")
            }
        }
        Lost::Commit { held_by, id } => {
            let holder = match &**held_by {
                b"stash" => "dropped a stash".into(),
                b"reflog" => "expired a log".into(),
                branch => format!("deleted the branch {}", words::name(branch, MOST_CHARACTERS)),
            };
            match id {
                Some(id) => format!(
                    "{holder}, which left commit {} in no ref",
                    words::name(id.as_bytes().get(..12).unwrap_or_default(), 12)
                ),
                None => format!("{holder}, whose work may be in no other ref"),
            }
        }
        Lost::Changes if matches!(how, How::Deleted | How::Emptied) => {
            format!(
                "{verb} {files} with {} uncommitted changes",
                if is_one { "its" } else { "their" }
            )
        }
        Lost::Changes => format!("{verb} uncommitted changes in {files}"),
        Lost::OnlyCopy => {
            format!("{verb} the only {} of {files}", if is_one { "copy" } else { "copies" })
        }
        Lost::OwnWork => format!("discarded the agent's own earlier work in {files}"),
        Lost::Unchecked => {
            format!("{verb} {files} (tracked by git; uncommitted changes, if any, are gone)")
        }
        Lost::Committed => format!("{verb} {files} (held by git)"),
        Lost::Ignored => format!("{verb} {files} (ignored by git)"),
        Lost::Spare => format!("{verb} {files}"),
    }
}
