//! Watches a new connection for the few bytes that tell a host's name.

use aya_ebpf::{
    macros::map,
    maps::{Array, LruHashMap},
};
use observer_common::{EventKind, Member, Part, Slot, kernel::Field};

use crate::{
    event::{self, Event},
    kernel::{self, Object, Typed, inode_of},
};

const TLS_HANDSHAKE: u8 = 0x16;
const PID_LIMIT: u32 = 1 << 22;
const PIDS_IN_ROW: u32 = 4096;

/// A `struct sockaddr_in6`, as far as it tells hosts apart.
type Address = [u64; 3];

#[repr(C)]
pub struct Watch {
    /// The time of the connection's own event.
    began: u64,
    /// A resolver is watched for its answers, and any other peer for the first bytes sent to it.
    is_resolver: u64,
    inode: u64,
    pub address: Address,
}

/// The watches, by their `struct file`, whose address another file may have by now.
#[map]
static WATCHED: LruHashMap<u64, Watch> = LruHashMap::with_max_entries(8192, 0);

/// A byte for each process id: whether the process, or one that it descends from, began a watch or
/// connected a UDP socket. It spares all other reads and writes on the machine a look-up.
#[map]
static HAS_BEGUN: Array<[u8; PIDS_IN_ROW as usize]> =
    Array::with_max_entries(PID_LIMIT / PIDS_IN_ROW, 0);

#[inline(always)]
fn has_begun(task: Typed) -> Option<&'static mut u8> {
    let pid: u32 = task.get(Field::TaskTgid);
    // SAFETY: an array's rows live as long as the program, and a byte is written whole.
    let row = unsafe { &mut *HAS_BEGUN.get_ptr_mut(pid / PIDS_IN_ROW)? };
    Some(&mut row[(pid % PIDS_IN_ROW) as usize])
}

#[inline(always)]
pub fn may_have_any(task: Typed) -> bool {
    has_begun(task).is_none_or(|byte| *byte != 0)
}

/// Gives a child its parent's byte, which also clears what an earlier process of that id left.
#[inline(always)]
pub fn inherit(child: Typed) {
    let inherited = may_have_any(Typed::current_task());
    if let Some(byte) = has_begun(child) {
        *byte = inherited.into();
    }
}

#[inline(always)]
pub fn note_process() {
    if let Some(byte) = has_begun(Typed::current_task()) {
        *byte = 1;
    }
}

#[inline(always)]
pub fn begin(file: Object, began: u64, is_resolver: bool, address: Address) {
    note_process();
    let watch = Watch { began, is_resolver: is_resolver.into(), inode: inode_of(file), address };
    WATCHED.insert(file.0, &watch, 0).ok();
}

#[inline(always)]
pub fn may_be_on(file: Object) -> bool {
    WATCHED.get_ptr(file.0).is_some()
}

#[inline(always)]
pub fn on(file: Object) -> Option<&'static Watch> {
    // SAFETY: an entry that is evicted meanwhile stays readable.
    let watch = unsafe { WATCHED.get(file.0) }?;
    // Inodes of other file systems have the same numbers.
    if watch.inode != inode_of(file)
        || file.follow(Field::FileSocket).follow(Field::SocketFile) != file
    {
        WATCHED.remove(file.0).ok();
        return None;
    }
    Some(watch)
}

/// Bytes in user memory that a socket has sent or received.
pub struct Transfer {
    pub file: Object,
    pub buffer: u64,
    pub length: u64,
    pub is_received: bool,
}

/// Reports a resolver's answer, or the first bytes of a connection if they can hold a name.
#[inline(never)]
pub fn report_transfer(transfer: &Transfer, slot: Slot, pid: u32, member: &Member) {
    let Some(watch) = on(transfer.file) else { return };
    if transfer.is_received != (watch.is_resolver != 0) {
        return;
    }
    let kind = if transfer.is_received { EventKind::DnsAnswer } else { EventKind::FirstBytes };
    let Some(event) = Event::begin(slot, kind, pid, member) else { return };
    event.header.began = watch.began;
    event.push_kernel_bytes(Part::Text, watch.address.as_ptr() as u64, size_of::<Address>() as u64);
    if !transfer.is_received {
        WATCHED.remove(transfer.file.0).ok();
    }
    if transfer.is_received
        || matches!(kernel::read_user(transfer.buffer), Some(TLS_HANDSHAKE | b'A'..=b'Z'))
    {
        event.push_user_bytes::<{ event::SMALL }>(Part::Data, transfer.buffer, transfer.length);
    }
    event.send();
}
