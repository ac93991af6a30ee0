//! The sensor on system calls. All are read as they return: the result is known by then, and the
//! kernel has paged their arguments in.

mod call;
mod io_uring;
mod socket_call;

use aya_ebpf::{Global, macros::btf_tracepoint, programs::BtfTracePointContext};
use observer_common::{
    Contiguous, EventKind, Part, flag,
    kernel::Field,
    system_call::{Operation, SYSTEM_CALLS, Shape, quirk},
};

use self::call::{Call, SLOT};
use crate::{
    event::Event,
    kernel::{self, Typed},
    open::{self, O_ACCMODE, O_TRUNC},
    path::{self, MainPath, OtherPath},
    read, tree, watch,
};

const AT_REMOVEDIR: u64 = 0x200;
const RENAME_NOREPLACE: u64 = 1;
const RENAME_EXCHANGE: u64 = 2;
const AT_SYMLINK_NOFOLLOW: u64 = 0x100;

/// The shapes of the system calls by number: the 64-bit call, then the 32-bit one.
#[unsafe(no_mangle)]
static SHAPES: [[Global<u64>; 2]; SYSTEM_CALLS] =
    [const { [Global::new(0), Global::new(0)] }; SYSTEM_CALLS];

#[btf_tracepoint(function = "sys_exit")]
fn sys_exit(context: BtfTracePointContext) -> i32 {
    let registers = Typed(context.arg(0));
    let Some([wide, narrow]) = SHAPES.get(call::number(registers) as usize) else { return 0 };
    let (wide, narrow) = (wide.load(), narrow.load());
    if wide | narrow == 0 {
        return 0;
    }
    // Every process on the machine comes this way, so what needs no look-up is asked first.
    let task = Typed::current_task();
    let is_32_bit = call::is_32_bit(task);
    let shape = Shape::from_bits(if is_32_bit { narrow } else { wide });
    let Some(operation) = shape.operation() else { return 0 };
    let result = context.arg::<i64>(1);
    let has_own_tracepoint = operation == Operation::Exec && result >= 0;
    if has_own_tracepoint {
        return 0;
    }
    let call = Call::new(registers, shape, is_32_bit);
    if operation.has_data() && result > 0 && watch::may_have_any(task) {
        socket_call::report_data(&call, result.cast_unsigned());
    }
    if result >= 0 && socket_call::sends(&call, operation) && watch::may_have_any(task) {
        socket_call::report_peer(&call);
    }
    let Some(kind) = shape.event_kind() else { return 0 };
    let is_open = operation == Operation::Open;
    // `creat` and `truncate` have no flags, and always truncate.
    let flags = if is_open && shape.flags == 0 { O_ACCMODE | O_TRUNC } else { call.flags() };
    if is_open && result >= 0 && open::can_read(flags) {
        report_read(result.cast_unsigned() as u32);
    }
    // Databases and linkers set their files' lengths all the time, so only emptying one is reported.
    if (is_open && open::only_reads(flags)) || (operation == Operation::Cut && flags != 0) {
        return 0;
    }
    let Some((pid, member)) = tree::reported() else { return 0 };
    let Some(event) = Event::begin(SLOT, kind, pid, member) else { return 0 };
    event.header.errno = result.min(0).unsigned_abs() as u32;
    event.header.detail = call.new_value();
    event.operation = operation as u32;
    // SAFETY: the operation is a plain field. It is read back from the map, where the verifier
    // assumes nothing: 6.1's carried a value that it knew on one path over to the others, and
    // removed their arms as dead.
    let operation = unsafe { (&raw const event.operation).read_volatile() };
    let Some(operation) = Operation::from_integer(operation) else { return 0 };
    let is_effect = match operation {
        Operation::Connect
        | Operation::Bind
        | Operation::Sendmmsg
        | Operation::Sendto
        | Operation::Sendmsg => {
            socket_call::report_addresses(event, &call, result);
            false
        }
        Operation::Chmod | Operation::Chown if shape.path == 0 => describe_descriptor(event, &call),
        Operation::Cut => {
            event.header.flags |= flag::TRUNCATED;
            result == 0 && describe_descriptor(event, &call)
        }
        Operation::Open if result >= 0 && !call.has(quirk::NO_DESCRIPTOR) => {
            describe_open(event, &call, flags, result.cast_unsigned() as u32)
        }
        Operation::Open
        | Operation::Unlink
        | Operation::Rename
        | Operation::Mkdir
        | Operation::Link
        | Operation::Symlink
        | Operation::Mknod
        | Operation::Chmod
        | Operation::Chown
        | Operation::Exec => describe_paths(event, &call, flags),
        // These operations have no kind of event, and their data was reported above.
        Operation::Read | Operation::Recvmsg | Operation::Write | Operation::Writev => false,
    };
    if is_effect {
        event.send();
    }
    0
}

#[inline(never)]
fn report_read(descriptor: u32) {
    if let Some((pid, member)) = tree::reported()
        && let Some(file) = kernel::open_file(descriptor)
    {
        read::report(file, SLOT, pid, member);
    }
}

#[inline(never)]
fn describe_open(event: &mut Event, call: &Call, flags: u64, descriptor: u32) -> bool {
    // Another thread may have closed the descriptor already.
    let Some(file) = kernel::open_file(descriptor) else {
        return describe_paths(event, call, flags);
    };
    if !open::describe(event, file, flags) {
        return false;
    }
    if event.header.flags & flag::NAMELESS != 0 {
        event.push_user_string(Part::Text, call.argument(call.shape.path));
    }
    true
}

#[inline(never)]
fn describe_paths(event: &mut Event, call: &Call, flags: u64) -> bool {
    let kind = event.header.kind();
    event.header.flags |= match kind {
        Some(EventKind::Unlink) if call.has(quirk::FOLDER) || flags & AT_REMOVEDIR != 0 => {
            flag::FOLDER
        }
        Some(EventKind::Chmod | EventKind::Chown)
            if call.has(quirk::NO_FOLLOW) || flags & AT_SYMLINK_NOFOLLOW != 0 =>
        {
            flag::NO_FOLLOW
        }
        Some(EventKind::Write) => open::truncation(flags),
        Some(EventKind::Rename) if flags & RENAME_NOREPLACE != 0 => flag::CREATED,
        Some(EventKind::Rename) if flags & RENAME_EXCHANGE != 0 => flag::EXCHANGE,
        _ => 0,
    };
    path::push_path::<MainPath>(
        event,
        call.folder(call.shape.folder),
        call.argument(call.shape.path),
    );
    let other = call.argument(call.shape.other_path);
    if kind == Some(EventKind::Symlink) {
        event.push_user_string(Part::OtherText, other);
    } else if call.shape.other_path != 0 {
        path::push_path::<OtherPath>(event, call.folder(call.shape.other_folder), other);
    }
    true
}

#[inline(never)]
fn describe_descriptor(event: &mut Event, call: &Call) -> bool {
    let Some(file) = kernel::open_file(call.folder(call.shape.folder)) else { return false };
    event.header.flags |= flag::OPENED;
    path::push_walk::<MainPath>(event, file.at(Field::FilePath));
    // A pipe or a memfd is in no folder, so it concerns nobody else.
    event.header.flags & flag::NAMELESS == 0
}
