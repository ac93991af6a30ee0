//! Opening for writing, truncating, and changing a mode or an owner.

use aya_ebpf::programs::FExitContext;
use observer_common::{EventKind, Member, Part, Slot, flag, kernel::Field};

use super::hook::{Returning, on_return};
use crate::{
    event::Event,
    kernel::Object,
    open,
    path::{self, MainPath},
};

/// With these errors the kernel tells itself to try again.
const ECHILD: u32 = 10;
const EAGAIN: u32 = 11;
const ESTALE: u32 = 116;

#[inline(always)]
fn opened(context: &FExitContext, slot: Slot, pid: u32, member: &Member) {
    let flags = context.argument(1).get::<u32>(Field::OpenFlags).into();
    let (result, lookup) = (context.result(), context.argument(0));
    let errno = if result >> 32 == u64::from(u32::MAX) { context.errno() } else { 0 };
    if open::only_reads(flags) || matches!(errno, ECHILD | EAGAIN | ESTALE) {
        return;
    }
    let Some(event) = Event::begin(slot, EventKind::Write, pid, member) else { return };
    let text = lookup.follow(Field::LookupName).follow(Field::FilenameText);
    event.header.errno = errno;
    if errno != 0 {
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

/// Reports a change by a function whose first argument is the file's `struct path`.
#[inline(always)]
fn changed(context: &FExitContext, slot: Slot, kind: EventKind, pid: u32, member: &Member) {
    let Some(event) = Event::begin(slot, kind, pid, member) else { return };
    (event.header.errno, event.header.flags) = (context.errno(), flag::OPENED);
    path::push_walk::<MainPath>(event, context.argument(0));
    // A pipe or a memfd is in no folder, so it concerns nobody else.
    if event.header.flags & flag::NAMELESS == 0 {
        event.send();
    }
}

on_return! {
    path_openat in Open => |context, pid, member| opened(context, SLOT, pid, member),
    vfs_truncate in Truncate => |context, pid, member| changed(context, SLOT, EventKind::Write, pid, member),
    chmod_common in Chmod => |context, pid, member| changed(context, SLOT, EventKind::Chmod, pid, member),
    chown_common in Chown => |context, pid, member| changed(context, SLOT, EventKind::Chown, pid, member),
}
