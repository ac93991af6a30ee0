//! The system calls that have an effect. All are read as they return: the result is known by then,
//! and the kernel has paged their arguments in.

use aya_ebpf::{Global, macros::btf_tracepoint, programs::BtfTracePointContext};
use observer_common::{
    flag,
    kernel::{Field, SYSTEM_CALLS, Shape, quirk},
    kind, part,
};

use crate::{
    event::{self, Event, Slot},
    kernel::{self, Object},
    path::{self, AT_FDCWD},
    tree,
};

const TS_COMPAT: u32 = 2;
const X32_BIT: u64 = 0x4000_0000;
const O_ACCMODE: u64 = 3;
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
const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
const MAX_SOCKADDR: u64 = 128;

/// By number: the 64-bit call, then the 32-bit one.
#[unsafe(no_mangle)]
static SHAPES: [[Global<u64>; 2]; SYSTEM_CALLS] =
    [const { [Global::new(0), Global::new(0)] }; SYSTEM_CALLS];

/// A returning call.
struct Call {
    registers: Object,
    shape: Shape,
    is_32_bit: bool,
}

impl Call {
    #[inline(never)]
    fn argument(&self, position: u8) -> u64 {
        let registers = self.registers;
        let (narrow, wide) = match position {
            1 => (registers.at(Field::RegsBx), registers.at(Field::RegsDi)),
            2 => (registers.at(Field::RegsCx), registers.at(Field::RegsSi)),
            3 => (registers.at(Field::RegsDx), registers.at(Field::RegsDx)),
            4 => (registers.at(Field::RegsSi), registers.at(Field::RegsR10)),
            5 => (registers.at(Field::RegsDi), registers.at(Field::RegsR8)),
            _ => return 0,
        };
        if self.is_32_bit { narrow.read::<u32>().into() } else { wide.read() }
    }

    #[inline(always)]
    fn folder(&self, position: u8) -> u32 {
        if position == 0 { AT_FDCWD } else { self.argument(position) as u32 }
    }

    #[inline(always)]
    fn has(&self, quirk: u8) -> bool {
        self.shape.quirks & quirk != 0
    }

    #[inline(always)]
    fn flags(&self) -> u64 {
        let argument = self.argument(self.shape.flags);
        if self.has(quirk::FLAGS_BY_POINTER) {
            kernel::read_user(argument).unwrap_or(O_ACCMODE)
        } else {
            argument
        }
    }
}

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
        kind::CONNECT | kind::BIND => describe_socket(event, &call),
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
        kind::RENAME if flags & RENAME_NOREPLACE != 0 => flag::CREATED,
        kind::RENAME if flags & RENAME_EXCHANGE != 0 => flag::EXCHANGE,
        _ => 0,
    };
    let text = call.argument(call.shape.path);
    path::push_start::<{ part::WALK }>(event, call.folder(call.shape.folder), text);
    event.push_user_string(part::TEXT, text);
    if call.shape.other_path != 0 {
        let text = call.argument(call.shape.other_path);
        if kind != kind::SYMLINK {
            path::push_start::<{ part::OTHER_WALK }>(
                event,
                call.folder(call.shape.other_folder),
                text,
            );
        }
        event.push_user_string(part::OTHER_TEXT, text);
    }
    true
}

#[inline(never)]
fn describe_socket(event: &mut Event, call: &Call) -> bool {
    let (address, length) = if call.has(quirk::MULTIPLEXED) {
        event.header.kind = match call.argument(1) {
            2 => kind::BIND,
            3 => kind::CONNECT,
            _ => return false,
        };
        let [_, address, length] =
            kernel::read_user::<[u32; 3]>(call.argument(2)).unwrap_or_default();
        (address.into(), length)
    } else {
        (call.argument(2), call.argument(3) as u32)
    };
    match kernel::read_user(address) {
        Some(AF_UNIX) => path::push_start::<{ part::WALK }>(event, AT_FDCWD, address + 2),
        // An address that is gone by now still went somewhere.
        Some(AF_INET | AF_INET6) | None if event.header.kind == kind::CONNECT => {}
        _ => return false,
    }
    if !event.push_user_bytes(part::TEXT, address, MAX_SOCKADDR.min(length.into())) {
        event.header.flags |= flag::PARTIAL;
    }
    true
}
