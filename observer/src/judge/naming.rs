//! Whether the call's text names something that an effect did.

use super::{
    calls::Call,
    case::{Case, Part},
    lineage::Standing,
    targets::{Sight, Targets},
};
use crate::{
    path,
    policy::{Act, Role},
    shell::Word,
};

/// How the text names a part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    /// Through an operand that it computes.
    Computed,
    /// A write somewhere in a folder that it names, whose path has this length.
    Broadly(usize),
    Plainly,
}

impl Case<'_> {
    /// Calls `visit` with each set of targets that speaks for this process and act.
    fn best<T: Ord>(&self, act: Act, visit: impl Fn(&Targets) -> Option<T>) -> Option<T> {
        let call = self.call().filter(|_| !self.process.is_preparing())?;
        let (text, standing) = (&call.text, self.process.standing);
        let shown = self.process.shown.as_ref();
        let is_approved = self.is_approved(call);
        let operands = shown.filter(|shown| {
            act != Act::Delete
                || (shown.removes && standing == Standing::Shown)
                || (shown.is_code && is_approved)
        });
        let typists = call.typists.borrow();
        let typed = typists
            .iter()
            .filter(|typist| self.is_approved(typist))
            .map(|typist| &typist.text.code);
        [
            operands.map(|shown| &shown.operands),
            (act != Act::Delete && standing == Standing::Shell).then_some(&text.redirects),
            Some(if act == Act::Delete { &text.deletes } else { &text.writes }),
            is_approved.then_some(&text.code),
            (is_approved && self.runs_document(call)).then_some(&text.documents),
            shown.filter(|_| is_approved).map(|shown| &shown.code),
        ]
        .into_iter()
        .flatten()
        .chain(typed)
        .filter(|targets| !targets.is_empty())
        .filter_map(visit)
        .max()
    }

    /// It runs a script that this very call wrote, or code from its standard input.
    fn runs_document(&self, call: &Call) -> bool {
        self.process.image.iter().flat_map(|image| image.chain()).any(|image| {
            let program = &image.program;
            image.script_writer == Some(call.number())
                || (program.is(Role::Interpreter) && program.code.is_none())
        })
    }

    pub fn naming(&self, part: &Part) -> Option<Naming> {
        if part.act == Act::Exec {
            let process = self.process;
            let is_approved_shell = process.standing == Standing::Shell
                && process.image.as_ref().is_some_and(|image| image.chain().nth(1).is_some());
            return (self.exec().is_some()
                && (process.standing == Standing::Shown || is_approved_shell))
                .then_some(Naming::Plainly);
        }
        if self.is_stand_in && part.act.is_write() {
            return Some(Naming::Plainly);
        }
        let program = self
            .process
            .image
            .as_ref()
            .map(|image| &image.program)
            .filter(|program| program.trusted && self.process.standing == Standing::Shown);
        let act = if self.is_rewritten { Act::Write } else { part.act };
        self.best(act, |targets| {
            if let Some(address) = part.address {
                return targets.has_host(address.ip(), self.host_names).then_some(Naming::Plainly);
            }
            let is_new = part.act == Act::Replace
                || (matches!(part.act, Act::Write | Act::Chmod) && !part.is_older());
            if is_new && program.is_some() && targets.have_variant(&part.target) {
                return Some(Naming::Plainly);
            }
            // `mkdir -p` and `rmdir -p` take in the folders on the way.
            if (part.act == Act::Mkdir || part.is_folder) && targets.lie_below(&part.target) {
                return Some(Naming::Plainly);
            }
            let (named, sight) = targets.covering(&part.target)?;
            let is_near = named.len() == part.target.len()
                || (path::parent(&part.target) == Some(named)
                    && program.is_some_and(|program| program.is(Role::Copier)));
            match sight {
                _ if part.act == Act::Connect && named.len() != part.target.len() => None,
                Sight::Computed => Some(Naming::Computed),
                Sight::Literal if is_near || act == Act::Delete => Some(Naming::Plainly),
                Sight::Literal => Some(Naming::Broadly(named.len())),
            }
        })
    }

    /// A new file beside a named one may be about to replace it.
    pub fn may_stand_in(&self, part: &Part) -> bool {
        matches!(part.act, Act::Write | Act::Chmod)
            && !part.is_older()
            && self
                .best(part.act, |targets| targets.lie_beside(&part.target).then_some(()))
                .is_some()
    }

    pub fn names_unseen_host(&self, part: &Part) -> bool {
        part.address.is_some()
            && self.host_names.is_empty()
            && self
                .best(part.act, |targets| {
                    targets
                        .url_hosts
                        .iter()
                        .any(|name| !self.hosts.was_resolved(name))
                        .then_some(())
                })
                .is_some()
    }

    /// Whether some command could have named it, had the process been known as that command.
    pub fn stands_in_text(&self, part: &Part) -> bool {
        let Some(call) = self.call() else { return false };
        call.text.script.commands.iter().take(256).any(|command| {
            command.words.iter().skip(1).take(256).any(|word| {
                let text = match word {
                    Word::Literal(text) => text,
                    Word::Pattern(glob) => &glob.stem,
                    Word::Computed => return false,
                };
                path::is_within(
                    &path::join(command.folder.as_deref().unwrap_or_default(), text),
                    &part.target,
                )
            })
        })
    }
}
