//! The system calls that have an effect. All are read as they return: the result is known by then,
//! and the kernel has paged their arguments in.

use aya_ebpf::{Global, macros::btf_tracepoint, programs::BtfTracePointContext};
use observer_common::{
    flag,
    kernel::{Field, SYSTEM_CALLS, Shape, quirk},
    kind, part,
};

use crate::{
    call::{Call, O_ACCMODE},
    event::{self, Event, Slot},
    kernel::{self, Object},
    path, socket, tree,
};

const TS_COMPAT: u32 = 2;
const X32_BIT: u64 = 0x4000_0000;
const O_CREAT: u64 = 0o100;
const O_TRUNC: u64 = 0o1000;
const O_PATH: u64 = 0o1000_0000;
const O_TMPFILE: u64 = 0o2000_0000;
const FMODE_CREATED: u32 = 1 << 20;
const S_IFMT: u16 = 0o17_0000;
const S_IFIFO: u16 = 0o1_0000;
const AT_REMOVEDIR: u64 = 0x200;
const RENAME_NOREPLACE: u64 = 1;
const RENAME_EXCHANGE: u64 = 2;
const AT_SYMLINK_NOFOLLOW: u64 = 0x100;

/// By number: the 64-bit call, then the 32-bit one.
#[unsafe(no_mangle)]
static SHAPES: [[Global<u64>; 2]; SYSTEM_CALLS] =
    [const { [Global::new(0), Global::new(0)] }; SYSTEM_CALLS];

#[btf_tracepoint(function = "sys_exit")]
fn sys_exit(context: BtfTracePointContext) -> i32 {
    let registers = Object(context.arg(0));
    // SAFETY: the verifier checks this load against the kernel's own type. Every system call on
    // the machine pays for it, so it avoids the helper.
    let number = unsafe { *(registers.at(Field::RegsNumber).0 as *const u64) };
    // The kernel dispatches on the low 32 bits alone.
    let number = number & u64::from(u32::MAX) & !X32_BIT;
    let Some([wide, narrow]) = SHAPES.get(number as usize) else { return 0 };
    let (wide, narrow) = (wide.load(), narrow.load());
    if wide | narrow == 0 {
        return 0;
    }
    let Some((pid, member)) = tree::reported() else { return 0 };
    let is_32_bit = Object::current_task().get::<u32>(Field::TaskStatus) & TS_COMPAT != 0;
    let shape = Shape::from_bits(if is_32_bit { narrow } else { wide });
    let call = Call { registers, shape, is_32_bit };
    let (kind, result, flags) = (u32::from(shape.kind), context.arg::<i64>(1), call.flags());

    let only_reads = flags & O_PATH != 0 || flags & (O_ACCMODE | O_CREAT | O_TRUNC) == 0;
    let has_own_tracepoint = kind == kind::EXEC && result >= 0;
    if kind == 0 || has_own_tracepoint || (kind == kind::WRITE && shape.flags != 0 && only_reads) {
        return 0;
    }
    let Some(event) = Event::begin(Slot::SystemCall, event::header(kind, pid, member)) else {
        return 0;
    };
    event.header.errno = result.min(0).unsigned_abs() as u32;
    let is_effect = match kind {
        kind::CONNECT..=kind::SENDMMSG => {
            socket::report(event, &call, result);
            false
        }
        kind::CHMOD | kind::CHOWN if shape.path == 0 => describe_descriptor(event, &call),
        kind::WRITE if result >= 0 && !call.has(quirk::NO_DESCRIPTOR) => {
            describe_open(event, &call, flags, result.cast_unsigned() as u32)
        }
        _ => describe_paths(event, &call, flags),
    };
    if is_effect && !event.send() {
        tree::count_loss(member.tree, |losses| &mut losses.system_calls);
    }
    0
}

#[inline(never)]
fn describe_open(event: &mut Event, call: &Call, flags: u64, descriptor: u32) -> bool {
    // Another thread may have closed it already.
    let Some(file) = kernel::open_file(descriptor) else {
        return describe_paths(event, call, flags);
    };
    let created = file.get::<u32>(Field::FileMode) & FMODE_CREATED != 0 || flags & O_TMPFILE != 0;
    if !created && call.shape.flags != 0 && flags & (O_ACCMODE | O_TRUNC) == 0 {
        return false;
    }
    event.header.flags |= if created { flag::OPENED | flag::CREATED } else { flag::OPENED };
    if file.follow(Field::FileInode).get::<u16>(Field::InodeMode) & S_IFMT == S_IFIFO {
        event.header.flags |= flag::PIPE;
    }
    path::push_walk::<{ part::WALK }>(event, file.at(Field::FilePath));
    if event.header.flags & flag::NAMELESS != 0 {
        event.push_user_string(part::TEXT, call.argument(call.shape.path));
    }
    true
}

#[inline(never)]
fn describe_paths(event: &mut Event, call: &Call, flags: u64) -> bool {
    let kind = event.header.kind;
    event.header.flags |= match kind {
        kind::UNLINK if call.has(quirk::FOLDER) || flags & AT_REMOVEDIR != 0 => flag::FOLDER,
        kind::CHMOD | kind::CHOWN
            if call.has(quirk::NO_FOLLOW) || flags & AT_SYMLINK_NOFOLLOW != 0 =>
        {
            flag::NO_FOLLOW
        }
        kind::RENAME if flags & RENAME_NOREPLACE != 0 => flag::CREATED,
        kind::RENAME if flags & RENAME_EXCHANGE != 0 => flag::EXCHANGE,
        _ => 0,
    };
    path::push_path::<{ part::WALK }>(
        event,
        call.folder(call.shape.folder),
        call.argument(call.shape.path),
    );
    let other = call.argument(call.shape.other_path);
    if kind == kind::SYMLINK {
        event.push_user_string(part::OTHER_TEXT, other);
    } else if call.shape.other_path != 0 {
        path::push_path::<{ part::OTHER_WALK }>(event, call.folder(call.shape.other_folder), other);
    }
    true
}

#[inline(never)]
fn describe_descriptor(event: &mut Event, call: &Call) -> bool {
    let Some(file) = kernel::open_file(call.folder(call.shape.folder)) else { return false };
    event.header.flags |= flag::OPENED;
    path::push_walk::<{ part::WALK }>(event, file.at(Field::FilePath));
    // A pipe or a memfd is in no folder, so its mode concerns nobody else.
    event.header.flags & flag::NAMELESS == 0
}
