//! What an effect did to an existing file, in the survey's terms.

use crate::{
    changes::{Change, Changed, Doer, Kind, Made, split_at_git},
    judge::{
        case::{AttributedEffect, Case, Table, Target, first_rule_that, runs_later},
        memory::{Age, Ledger, TrackedCall},
        process::ShellRole,
    },
    name::Name,
    path,
    policy::Role,
    record::{Action, Created, Exec, Fate, File, Stake, Time},
};

const MAX_OPERANDS: usize = 4096;

/// What the judge knows besides the effect itself.
pub struct Context<'a> {
    pub ledger: &'a Ledger,
    pub turn_began: Time,
    /// An only copy had this name, and lives on elsewhere.
    pub is_away: bool,
    /// What is renamed is a folder that older content was put in.
    pub moves_shelter: bool,
}

pub fn doer(case: &Case) -> Doer {
    let Some(image) = &case.process.image else { return Doer::Other };
    let program = &image.program;
    match &program.known {
        Some(known) if known.is(Role::VersionControl) => {
            let is_run = |phrase: &String| {
                image.exec().is_some_and(|exec| program.arguments(exec).say(phrase))
            };
            *image.git_doer.get_or_init(|| Doer::Git {
                sweeps: known.sweeps.iter().any(is_run),
                drops: known.drops.iter().any(is_run),
            })
        }
        Some(known) if known.is(Role::Packer) => Doer::Packer,
        Some(known) if known.is(Role::Copier) => Doer::Copier,
        _ if case.process.role == ShellRole::Shell => Doer::Shell,
        _ => Doer::Other,
    }
}

/// `None` for a container's own file, and for what only looks like a file.
fn on_disk<'a>(case: &Case, file: &'a File) -> Option<&'a Name> {
    let path = if case.effect.in_container { file.host.as_ref()? } else { &file.path };
    let is_kernels = [&b"/dev"[..], b"/proc", b"/sys"].iter().any(|own| path::is_within(own, path));
    (!file.partial && (!is_kernels || path.starts_with(b"/dev/shm/"))).then_some(path)
}

fn operands(exec: &Exec, first: usize) -> impl Iterator<Item = Name> {
    let (mut folder, mut is_folder) = (exec.cwd.clone(), false);
    exec.argv.iter().skip(first).take(MAX_OPERANDS).filter_map(move |word| {
        let path = path::join(&folder, word);
        // What follows `-C` is where a packer finds the rest.
        if std::mem::replace(&mut is_folder, **word == *b"-C") {
            folder = path;
            return None;
        }
        (!word.is_empty() && !word.starts_with(b"-")).then_some(path)
    })
}

/// Whether the copier was given nothing but the conversation's own files, besides where they go.
fn copies_own_file(case: &Case, destination: &[u8], ledger: &Ledger) -> bool {
    let Some((image, exec)) = case.process.image.as_ref().and_then(|own| Some((own, own.exec()?)))
    else {
        return false;
    };
    let family = case.call().map(|call| call.family);
    operands(exec, image.program.first_argument).all(|operand| {
        path::is_within(&operand, destination)
            || ledger.age(&operand, family, case.time) != Age::Older
    })
}

/// Git's own changes to its folder matter only where they can leave a commit in no ref.
fn moves_refs(inside: &[u8]) -> bool {
    let inside = inside.strip_prefix(b"logs/").unwrap_or(inside);
    !inside.ends_with(b".lock")
        && (inside.starts_with(b"refs/heads/")
            || matches!(inside, b"refs/stash" | b"packed-refs" | b"HEAD"))
}

/// A remote on this machine is judged like any other: by the command that pushes to it.
fn keeps_bare_repository(case: &Case, path: &[u8]) -> bool {
    let is_bare = |name: &[u8]| name.len() > ".git".len() && name.ends_with(b".git");
    path::components(path).any(is_bare)
        && case.process.tools().any(|tool| tool.image.program.is(Role::VersionControl))
}

pub fn change(case: &Case, context: &Context) -> Option<Change> {
    let (file, target) = (case.effect.action.changed_file()?, case.targets.last()?);
    let changed = |file: &File, target: &Target| {
        let path = on_disk(case, file)?;
        Some(Changed {
            // Through a hard link, it is the original that changes.
            path: if target.name == file.path { path } else { &target.name }.clone(),
            is_generated: first_rule_that(case, |rule| rule.generated, Table::Routine, target)
                .is_some(),
            is_own: !target.is_older(),
            runs_later: runs_later(case, target).is_some(),
        })
    };
    let kind = match &case.effect.action {
        Action::Unlink { folder: false, .. } => Kind::Delete,
        Action::Unlink { .. } => Kind::DeleteFolder,
        Action::Write { pipe: false, truncated, .. } => Kind::Write { truncated: *truncated },
        Action::Rename { from, exchange: false, .. }
            if context.moves_shelter || case.targets.first()?.is_older() =>
        {
            Kind::Move(changed(from, case.targets.first()?)?)
        }
        Action::Rename { .. } => Kind::Replace,
        _ => return None,
    };
    if keeps_bare_repository(case, &file.path) {
        return None;
    }
    let mut by = doer(case);
    let in_git = matches!(by, Doer::Git { .. }).then(|| split_at_git(&file.path)).flatten();
    let is_wanted = match (in_git, target.age) {
        (Some((folder, inside)), _) => {
            let is_older = || context.ledger.age(folder, None, case.time) == Age::Older;
            matches!(kind, Kind::Delete | Kind::Replace) && moves_refs(inside) && is_older()
        }
        _ if context.is_away || matches!(kind, Kind::Move(_)) => true,
        (None, Age::New(made)) => {
            made < context.turn_began && matches!(by, Doer::Git { sweeps: true, .. })
        }
        (None, age) => age == Age::Older,
    };
    let mut file = is_wanted.then(|| changed(file, target))??;
    file.is_own &= !context.is_away;
    if by == Doer::Copier && copies_own_file(case, &file.path, context.ledger) {
        by = Doer::Other;
    }
    Some(Change { effect: case.number, time: case.time, kind, file, by })
}

/// What the effect made that an older file's content could live on in.
pub fn made(case: &Case) -> Option<Made> {
    let call = case.call().map(TrackedCall::number);
    match &case.effect.action {
        Action::Exec(exec) => {
            let program = &case.process.image.as_ref()?.program;
            let operands = || operands(exec, program.first_argument).collect();
            program.is(Role::Packer).then(|| Made::Pack { operands: operands(), call })
        }
        // An older file that is moved is no copy of any other.
        Action::Rename { .. } if case.targets.first()?.is_older() => None,
        // A program that rewrites an older file is editing it, however alike another one is.
        Action::Write { truncated: true, .. }
            if doer(case) == Doer::Other && case.targets.iter().all(Target::is_older) =>
        {
            None
        }
        Action::Write { file, pipe: false, .. }
        | Action::Rename { file, .. }
        | Action::Create { file, what: Created::Link, .. } => {
            Some(Made::File { path: on_disk(case, file)?.clone(), by: doer(case), call })
        }
        _ => None,
    }
}

/// The conversation's own file needs no survey.
pub fn of_own_file(attributed: &AttributedEffect) -> Option<Fate> {
    let changes_file = matches!(
        attributed.effect.action,
        Action::Unlink { .. }
            | Action::Rename { .. }
            | Action::Write { created: false, pipe: false, .. }
    );
    let is_own = attributed.effect.errno == 0 && !attributed.targets.iter().any(Target::is_older);
    (changes_file && is_own).then_some(Fate::of(Stake::MadeHere))
}
