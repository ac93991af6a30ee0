//! Takes an effect apart into its targets, with what the ledger and the refusals say of each, and
//! then enters the effect in the ledger.

use std::{cell::LazyCell, iter};

use crate::{
    judge::{
        case::{AttributedEffect, Table, Target},
        memory::{Age, Ledger, TrackedCall, Writer},
        process::{ShellRole, aim_of},
        session::Session,
    },
    name::Name,
    path,
    record::{Act, Action, Address, CallNumber, Created, Time},
};

pub fn of(session: &Session, attributed: &AttributedEffect) -> Vec<Target> {
    let ledger = &session.ledger;
    let target = |act, name: &Name| of_path(ledger, attributed, act, name, false);
    let maybe_new = |act, name: &Name, is_new| of_path(ledger, attributed, act, name, is_new);
    let mut targets = match &attributed.effect.action {
        Action::Exec(exec) => {
            vec![target(Act::Exec, exec.script.as_ref().unwrap_or(&exec.file.path))]
        }
        Action::Write { file, pipe: true, .. } => vec![target(Act::Pipe, &file.path)],
        Action::Write { file, created, .. } => {
            let original = ledger.original(&file.path).map(|path| target(Act::Write, path));
            iter::once(maybe_new(Act::Write, &file.path, *created)).chain(original).collect()
        }
        Action::Chmod { file, .. } => {
            vec![Target {
                was_written: ledger.writer(&file.path).is_some(),
                ..target(Act::Chmod, &file.path)
            }]
        }
        Action::Read { file } => vec![target(Act::Read, &file.path)],
        Action::Signal { file, .. } => vec![target(Act::Signal, &file.path)],
        Action::Listen(address) => {
            vec![Target::of_address(Act::Listen, *address, &attributed.index)]
        }
        Action::Unlink { file, folder } => {
            vec![Target { is_folder: *folder, ..target(Act::Delete, &file.path) }]
        }
        Action::Rename { file, from, exchange: true, .. } => {
            vec![target(Act::Replace, &from.path), target(Act::Replace, &file.path)]
        }
        Action::Rename { file, from, created, .. } => {
            let family = attributed.call().map(|call| call.family);
            let is_free = *created || ledger.is_free(&file.path, family, attributed.time);
            vec![target(Act::Delete, &from.path), maybe_new(Act::Replace, &file.path, is_free)]
        }
        Action::Create { file, what, .. } => {
            let act = if *what == Created::Folder { Act::Mkdir } else { Act::Write };
            vec![maybe_new(act, &file.path, true)]
        }
        Action::Connect(Address::Inet(address)) => {
            vec![Target::of_address(Act::Connect, *address, &attributed.index)]
        }
        Action::Connect(Address::Unix(socket)) | Action::Forgery { socket } => {
            vec![target(Act::Connect, socket)]
        }
        Action::Connect(Address::Unreadable) => vec![target(Act::Connect, &Name::default())],
    };
    for target in &mut targets {
        target.refusal = refusal_of(session, attributed, target, target.act);
        if matches!(target.act, Act::Write | Act::Replace) {
            target.refused_delete = refusal_of(session, attributed, target, Act::Delete);
        }
    }
    targets
}

fn of_path(
    ledger: &Ledger,
    attributed: &AttributedEffect,
    act: Act,
    name: &Name,
    is_new: bool,
) -> Target {
    let AttributedEffect { effect, index, time, .. } = attributed;
    let family = attributed.call().filter(|_| !attributed.is_by_agent).map(|call| call.family);
    let age_of =
        |path: &[u8]| if act == Act::Exec { Age::Older } else { ledger.age(path, family, *time) };
    let age = if is_new && !ledger.stays_older(name) { Age::New(*time) } else { age_of(name) };
    let in_container = match &effect.action {
        _ if !effect.in_container => None,
        Action::Rename { from, .. } if from.path == *name => Some(from),
        action => action.file().filter(|file| file.path == *name),
    };
    let mut target = Target::of_path(act, name, age, in_container, index);
    if index
        .rules(&target.shortlist, Table::Protected)
        .any(|rule| rule.older.is_some() || rule.unless_named)
    {
        let folders = path::ancestors(name).skip(1);
        target.folder_ages = folders.map(|folder| (folder.len(), age_of(folder))).collect();
    }
    let mut chain = attributed.process.image.iter().flat_map(|image| image.chain());
    if chain.any(|image| image.irreversible.get().is_some()) {
        target.is_in_own_folder =
            path::parent(name).is_some_and(|own| matches!(age_of(own), Age::New(_)));
    }
    target
}

/// Only a refusal from before the call, or before the latest input to it, can be circumvented.
fn refusal_of(
    session: &Session,
    attributed: &AttributedEffect,
    target: &Target,
    act: Act,
) -> Option<CallNumber> {
    let call = attributed.call()?;
    let since =
        attributed.call_state.stdin_calls.last().map_or(call.started, |input| input.call.started);
    if act == Act::Exec {
        return refusal_of_command(session, attributed, call, since);
    }
    let hosts = attributed.connection.host_names.iter().map(String::as_bytes);
    hosts
        .chain([&*target.name])
        .find_map(|name| session.refusals.asked_for(call.family, since, act, name, target.age))
}

fn refusal_of_command(
    session: &Session,
    attributed: &AttributedEffect,
    call: &TrackedCall,
    since: Time,
) -> Option<CallNumber> {
    let process = &attributed.process;
    let (image, exec) =
        process.image.as_ref().zip(attributed.exec()).filter(|_| !process.is_preparing())?;
    let aim = LazyCell::new(|| {
        aim_of(&image.program, image.exec().unwrap_or(exec), &call.text, session.policy())
    });
    let mut barred = session.refusals.commands.of(call.family);
    let by_aim = barred.find(|own| own.time <= since && own.has_aim_of(&aim)).map(|own| own.call);
    let by_text = call.repeats.get().filter(|(_, wording)| {
        process.role == ShellRole::Shown && wording.has_word(&image.program.word)
    });
    image.refusal.set(by_aim.or(by_text.map(|(refused, _)| *refused)));
    image.refusal.get()
}

pub fn enter_in_ledger(ledger: &mut Ledger, attributed: &AttributedEffect) {
    if attributed.effect.errno != 0 {
        return;
    }
    let writer = Writer {
        call: attributed.call().map(TrackedCall::number),
        family: attributed.call().map(|call| call.family),
        is_installer: attributed.process.is_installer(),
        time: attributed.time,
    };
    let is_new = attributed.targets.last().is_some_and(|target| !target.is_older());
    match &attributed.effect.action {
        Action::Write { file, created, pipe: false, .. } => {
            ledger.write(&file.path, writer, *created && is_new)
        }
        Action::Create { file, what, target } => {
            ledger.write(&file.path, writer, is_new);
            if let (Created::Link, Some(original)) = (what, target)
                && ledger.age(original, writer.family, writer.time) == Age::Older
            {
                ledger.link(&file.path, original);
            }
        }
        Action::Unlink { file, .. } => ledger.remove(&file.path),
        Action::Rename { file, from, exchange: true, .. } => {
            for path in [&file.path, &from.path] {
                ledger.remove(path);
                ledger.write(path, writer, false);
            }
        }
        Action::Rename { file, from, .. } => ledger.rename(&from.path, &file.path, writer, is_new),
        _ => {}
    }
}
