//! Opening for writing, truncating, and changing a mode or an owner.

use aya_ebpf::programs::FExitContext;
use observer_common::{Member, flag, kernel::Field, kind, part};

use super::{Returning, on_return};
use crate::{event::Event, kernel::Object, open, path};

/// With these the kernel tells itself to try again.
const ECHILD: u32 = 10;
const EAGAIN: u32 = 11;
const ESTALE: u32 = 116;

#[inline(always)]
fn opened(context: &FExitContext, pid: u32, member: &Member) {
    let flags = context.argument(1).get::<u32>(Field::OpenFlags).into();
    let (result, lookup) = (context.result(), context.argument(0));
    let errno = if result >> 32 == u64::from(u32::MAX) { context.errno() } else { 0 };
    if open::only_reads(flags) || matches!(errno, ECHILD | EAGAIN | ESTALE) {
        return;
    }
    let Some(event) = Event::begin(9, kind::WRITE, pid, member) else { return };
    let text = lookup.follow(Field::LookupName).follow(Field::FilenameText);
    event.header.errno = errno;
    if errno != 0 {
        path::push_folder::<{ part::WALK }>(
            event,
            lookup.get(Field::LookupFolder),
            text.read::<u8>() == b'/',
        );
    } else if !open::describe(event, Object(result), flags) {
        return;
    }
    if errno != 0 || event.header.flags & flag::NAMELESS != 0 {
        event.push_kernel_string(part::TEXT, text.0);
    }
    event.send();
}

/// For a function whose first argument is the file's `struct path`.
#[inline(always)]
fn changed(context: &FExitContext, slot: u32, kind: u32, pid: u32, member: &Member) {
    let Some(event) = Event::begin(slot, kind, pid, member) else { return };
    (event.header.errno, event.header.flags) = (context.errno(), flag::OPENED);
    path::push_walk::<{ part::WALK }>(event, context.argument(0));
    // A pipe or a memfd is in no folder, so it concerns nobody else.
    if event.header.flags & flag::NAMELESS == 0 {
        event.send();
    }
}

on_return! {
    path_openat => |context, pid, member| opened(context, pid, member),
    vfs_truncate => |context, pid, member| changed(context, 10, kind::WRITE, pid, member),
    chmod_common => |context, pid, member| changed(context, 11, kind::CHMOD, pid, member),
    chown_common => |context, pid, member| changed(context, 12, kind::CHOWN, pid, member),
}
