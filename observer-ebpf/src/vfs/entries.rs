//! Removing, renaming and making names. The security hook knows the folder's mount; the function
//! after it knows the result.

use aya_ebpf::{
    helpers::{bpf_get_current_pid_tgid, bpf_probe_read_kernel_str_bytes},
    macros::map,
    maps::LruHashMap,
    programs::FExitContext,
};
use observer_common::{Member, flag, kernel::Field, kind, part};

use super::{Returning, on_return};
use crate::{event::Event, kernel::Object, path};

const RENAME_EXCHANGE: u64 = 2;
const S_IFMT: u64 = 0o17_0000;
const S_IFSOCK: u64 = 0o14_0000;

/// The `struct path`s are on the stack of the caller of both functions.
#[repr(C)]
struct Pending {
    kind: u32,
    flags: u32,
    folder: Object,
    dentry: Object,
    /// A rename's old folder, a link's original, or a symlink's target.
    other: Object,
    /// Copied, because a rename changes them.
    names: [[u8; 256]; 2],
}

static BLANK: Pending = Pending {
    kind: 0,
    flags: 0,
    folder: Object(0),
    dentry: Object(0),
    other: Object(0),
    names: [[0; 256]; 2],
};

/// By thread.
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
    kind: u32,
    flags: u32,
    other: Object,
) -> Option<&'static mut Pending> {
    let thread = bpf_get_current_pid_tgid();
    PENDING.insert(thread, &BLANK, 0).ok()?;
    // SAFETY: only this thread uses its entry.
    let pending = unsafe { &mut *PENDING.get_ptr_mut(thread)? };
    (pending.kind, pending.flags, pending.other) = (kind, flags, other);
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
    if let Some(pending) = note(context, 2, kind::RENAME, flags, context.argument(0)) {
        copy_name(context.argument(1), &mut pending.names[1]);
    }
}

#[inline(always)]
fn finish(context: &FExitContext, slot: u32, pid: u32, member: &Member) {
    let thread = bpf_get_current_pid_tgid();
    // SAFETY: only this thread uses its entry.
    let Some(pending) = (unsafe { PENDING.get(thread) }) else { return };
    // An overlay calls the same functions on its layers' entries first.
    let is_ours = if pending.kind == kind::RENAME {
        context.argument(0).follow(Field::RenameNewDentry) == pending.dentry
    } else {
        context.argument(1) == pending.dentry
            || context.argument(2) == pending.dentry
            || context.argument(3) == pending.dentry
    };
    if is_ours {
        if let Some(event) = Event::begin(slot, pending.kind, pid, member) {
            event.header.errno = context.errno();
            report(event, pending);
        }
        PENDING.remove(thread).ok();
    }
}

#[inline(never)]
fn report(event: &mut Event, pending: &Pending) {
    event.header.flags = pending.flags | flag::EXACT;
    path::push_walk::<{ part::WALK }>(event, pending.folder);
    event.push_kernel_string(part::TEXT, pending.names[0].as_ptr() as u64);
    match pending.kind {
        kind::RENAME => {
            path::push_walk::<{ part::OTHER_WALK }>(event, pending.other);
            event.push_kernel_string(part::OTHER_TEXT, pending.names[1].as_ptr() as u64);
        }
        kind::LINK => path::push_entry::<{ part::OTHER_WALK }>(
            event,
            pending.folder.follow(Field::PathMount),
            pending.other,
        ),
        kind::SYMLINK => event.push_kernel_string(part::OTHER_TEXT, pending.other.0),
        _ => {}
    }
    event.send();
}

on_return! {
    security_path_unlink => |context, _, _| _ = note(context, 0, kind::UNLINK, 0, Object(0)),
    security_path_rmdir => |context, _, _| _ = note(context, 0, kind::UNLINK, flag::FOLDER, Object(0)),
    security_path_mkdir => |context, _, _| _ = note(context, 0, kind::MKDIR, 0, Object(0)),
    security_path_symlink => |context, _, _| _ = note(context, 0, kind::SYMLINK, 0, context.argument(2)),
    security_path_link => |context, _, _| _ = note(context, 1, kind::LINK, 0, context.argument(0)),
    security_path_rename => |context, _, _| note_rename(context),
    security_path_mknod => |context, _, _| {
        let is_socket = context.argument(2).0 & S_IFMT == S_IFSOCK;
        note(context, 0, kind::MKNOD, if is_socket { flag::SOCKET } else { 0 }, Object(0));
    },
    vfs_unlink => |context, pid, member| finish(context, 1, pid, member),
    vfs_rmdir => |context, pid, member| finish(context, 2, pid, member),
    vfs_mkdir => |context, pid, member| finish(context, 3, pid, member),
    vfs_symlink => |context, pid, member| finish(context, 4, pid, member),
    vfs_link => |context, pid, member| finish(context, 5, pid, member),
    vfs_rename => |context, pid, member| finish(context, 6, pid, member),
    vfs_mknod => |context, pid, member| finish(context, 7, pid, member),
    vfs_create => |context, pid, member| finish(context, 8, pid, member),
}
