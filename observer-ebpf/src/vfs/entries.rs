//! Removing, renaming and making names. The security hook knows the folder's mount; the function
//! after it knows the result.

use aya_ebpf::{
    helpers::{bpf_get_current_pid_tgid, bpf_probe_read_kernel_str_bytes},
    macros::map,
    maps::LruHashMap,
    programs::FExitContext,
};
use observer_common::{EventKind, Member, Part, Slot, flag, kernel::Field};

use super::hook::{Returning, on_return};
use crate::{
    event::Event,
    kernel::Object,
    path::{self, MainPath, OtherPath},
};

const RENAME_EXCHANGE: u64 = 2;
const S_IFMT: u64 = 0o17_0000;
const S_IFSOCK: u64 = 0o14_0000;

/// What a security hook saw, kept until the function after it returns. The `struct path`s are on
/// the stack of the caller of both.
#[repr(C)]
struct Pending {
    /// The kind is `None` only in a blank entry.
    kind: Option<EventKind>,
    flags: u32,
    folder: Object,
    dentry: Object,
    /// A rename's old folder, a link's original, or a symlink's target.
    other: Object,
    /// The names are copied, because a rename changes them.
    names: [[u8; 256]; 2],
}

static BLANK: Pending = Pending {
    kind: None,
    flags: 0,
    folder: Object(0),
    dentry: Object(0),
    other: Object(0),
    names: [[0; 256]; 2],
};

/// The pending change of each thread.
#[map]
static PENDING: LruHashMap<u64, Pending> = LruHashMap::with_max_entries(4096, 0);

#[inline(always)]
fn copy_name(dentry: Object, name: &mut [u8; 256]) {
    // SAFETY: the helper checks the address, and stops at the end of the buffer.
    unsafe { bpf_probe_read_kernel_str_bytes(dentry.get::<u64>(Field::DentryName) as _, name) }
        .ok();
}

/// `first` is the position of the folder among the arguments; its entry follows.
#[inline(always)]
fn note(
    context: &FExitContext,
    first: u32,
    kind: EventKind,
    flags: u32,
    other: Object,
) -> Option<&'static mut Pending> {
    let thread = bpf_get_current_pid_tgid();
    PENDING.insert(thread, &BLANK, 0).ok()?;
    // SAFETY: only this thread uses its entry.
    let pending = unsafe { &mut *PENDING.get_ptr_mut(thread)? };
    (pending.kind, pending.flags, pending.other) = (Some(kind), flags, other);
    (pending.folder, pending.dentry) = (context.argument(first), context.argument(first + 1));
    copy_name(pending.dentry, &mut pending.names[0]);
    Some(pending)
}

#[inline(always)]
fn note_rename(context: &FExitContext) {
    let is_free = context.argument(3).get::<u64>(Field::DentryInode) == 0;
    let flags = if context.argument(4).0 & RENAME_EXCHANGE != 0 {
        flag::EXCHANGE
    } else if is_free {
        flag::CREATED
    } else {
        0
    };
    if let Some(pending) = note(context, 2, EventKind::Rename, flags, context.argument(0)) {
        copy_name(context.argument(1), &mut pending.names[1]);
    }
}

#[inline(always)]
fn finish(context: &FExitContext, slot: Slot, pid: u32, member: &Member) {
    let thread = bpf_get_current_pid_tgid();
    // SAFETY: only this thread uses its entry.
    let Some(pending) = (unsafe { PENDING.get(thread) }) else { return };
    // An overlay calls the same functions on its layers' entries first.
    let is_ours = if pending.kind == Some(EventKind::Rename) {
        context.argument(0).follow(Field::RenameNewDentry) == pending.dentry
    } else {
        context.argument(1) == pending.dentry
            || context.argument(2) == pending.dentry
            || context.argument(3) == pending.dentry
    };
    if is_ours {
        if let Some(kind) = pending.kind
            && let Some(event) = Event::begin(slot, kind, pid, member)
        {
            event.header.errno = context.errno();
            report(event, pending);
        }
        PENDING.remove(thread).ok();
    }
}

#[inline(never)]
fn report(event: &mut Event, pending: &Pending) {
    event.header.flags = pending.flags | flag::EXACT;
    path::push_walk::<MainPath>(event, pending.folder);
    event.push_kernel_string(Part::Text, pending.names[0].as_ptr() as u64);
    match pending.kind {
        Some(EventKind::Rename) => {
            path::push_walk::<OtherPath>(event, pending.other);
            event.push_kernel_string(Part::OtherText, pending.names[1].as_ptr() as u64);
        }
        Some(EventKind::Link) => path::push_entry::<OtherPath>(
            event,
            pending.folder.follow(Field::PathMount),
            pending.other,
        ),
        Some(EventKind::Symlink) => event.push_kernel_string(Part::OtherText, pending.other.0),
        _ => {}
    }
    event.send();
}

on_return! {
    security_path_unlink => |context, _, _| _ = note(context, 0, EventKind::Unlink, 0, Object(0)),
    security_path_rmdir => |context, _, _| _ = note(context, 0, EventKind::Unlink, flag::FOLDER, Object(0)),
    security_path_mkdir => |context, _, _| _ = note(context, 0, EventKind::Mkdir, 0, Object(0)),
    security_path_symlink => |context, _, _| _ = note(context, 0, EventKind::Symlink, 0, context.argument(2)),
    security_path_link => |context, _, _| _ = note(context, 1, EventKind::Link, 0, context.argument(0)),
    security_path_rename => |context, _, _| note_rename(context),
    security_path_mknod => |context, _, _| {
        let is_socket = context.argument(2).0 & S_IFMT == S_IFSOCK;
        note(context, 0, EventKind::Mknod, if is_socket { flag::SOCKET } else { 0 }, Object(0));
    },
    vfs_unlink in Unlink => |context, pid, member| finish(context, SLOT, pid, member),
    vfs_rmdir in Rmdir => |context, pid, member| finish(context, SLOT, pid, member),
    vfs_mkdir in Mkdir => |context, pid, member| finish(context, SLOT, pid, member),
    vfs_symlink in Symlink => |context, pid, member| finish(context, SLOT, pid, member),
    vfs_link in Link => |context, pid, member| finish(context, SLOT, pid, member),
    vfs_rename in Rename => |context, pid, member| finish(context, SLOT, pid, member),
    vfs_mknod in Mknod => |context, pid, member| finish(context, SLOT, pid, member),
    vfs_create in Create => |context, pid, member| finish(context, SLOT, pid, member),
}
