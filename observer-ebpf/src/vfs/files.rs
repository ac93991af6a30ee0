//! Opening, truncating, and changing a mode or an owner.

use aya_ebpf::programs::FExitContext;
use observer_common::{EventKind, Member, Part, Slot, flag, kernel::Field};

use super::hook::{Returning, on_return};
use crate::{
    event::Event,
    kernel::Object,
    open,
    path::{self, MainPath},
    read,
};

/// With these errors the kernel tells itself to try again.
const ECHILD: u32 = 10;
const EAGAIN: u32 = 11;
const ESTALE: u32 = 116;
const ATTR_OPEN: u64 = 1 << 15;
/// The kernel opens a program in order to run it.
const FMODE_EXEC: u64 = 0x20;

#[inline(always)]
fn opened(context: &FExitContext, slot: Slot, pid: u32, member: &Member) {
    let flags = context.argument(1).get::<u32>(Field::OpenFlags).into();
    let result = context.result();
    let errno = if result >> 32 == u64::from(u32::MAX) { context.errno() } else { 0 };
    if errno == 0 && open::can_read(flags) && flags & FMODE_EXEC == 0 {
        read::report(Object(result), slot, pid, member);
    }
    if open::only_reads(flags) || matches!(errno, ECHILD | EAGAIN | ESTALE) {
        return;
    }
    let Some(event) = Event::begin(slot, EventKind::Write, pid, member) else { return };
    let lookup = context.argument(0);
    let text = lookup.follow(Field::LookupName).follow(Field::FilenameText);
    event.header.errno = errno;
    if errno != 0 {
        event.header.flags |= open::truncation(flags);
        path::push_folder::<MainPath>(
            event,
            lookup.get(Field::LookupFolder),
            text.read::<u8>() == b'/',
        );
    } else if !open::describe(event, Object(result), flags) {
        return;
    }
    if errno != 0 || event.header.flags & flag::NAMELESS != 0 {
        event.push_kernel_string(Part::Text, text.0);
    }
    event.send();
}

/// Reports an open file that is cut to nothing. An open and `truncate` come this way too, and have
/// hooks of their own.
#[inline(always)]
fn emptied(context: &FExitContext, slot: Slot, pid: u32, member: &Member) {
    let (length, attributes, file) =
        (context.argument(2).0, context.argument(3).0, context.argument(4));
    if length == 0 && attributes & ATTR_OPEN == 0 && file != Object(0) && context.errno() == 0 {
        changed_at(context, file.at(Field::FilePath), slot, EventKind::Write, pid, member);
    }
}

/// Reports a change by a function whose arguments are the file's `struct path` and its new value.
#[inline(always)]
fn changed(context: &FExitContext, slot: Slot, kind: EventKind, pid: u32, member: &Member) {
    changed_at(context, context.argument(0), slot, kind, pid, member);
}

#[inline(always)]
fn changed_at(
    context: &FExitContext,
    path: Object,
    slot: Slot,
    kind: EventKind,
    pid: u32,
    member: &Member,
) {
    let Some(event) = Event::begin(slot, kind, pid, member) else { return };
    let truncation = if kind == EventKind::Write { flag::TRUNCATED } else { 0 };
    (event.header.errno, event.header.flags) = (context.errno(), flag::OPENED | truncation);
    event.header.detail = context.argument(1).0 as u32;
    path::push_walk::<MainPath>(event, path);
    // A pipe or a memfd is in no folder, so it concerns nobody else.
    if event.header.flags & flag::NAMELESS == 0 {
        event.send();
    }
}

on_return! {
    path_openat in Open => |context, pid, member| opened(context, SLOT, pid, member),
    vfs_truncate in Truncate => |context, pid, member| changed(context, SLOT, EventKind::Write, pid, member),
    do_truncate in Empty => |context, pid, member| emptied(context, SLOT, pid, member),
    chmod_common in Chmod => |context, pid, member| changed(context, SLOT, EventKind::Chmod, pid, member),
    chown_common in Chown => |context, pid, member| changed(context, SLOT, EventKind::Chown, pid, member),
}
