//! Connections: `connect`, sends that name their destination, and how a connection in progress ends.

use aya_ebpf::{
    bindings::BPF_NOEXIST,
    helpers::{bpf_ktime_get_boot_ns, bpf_loop, bpf_probe_read_user_buf},
    macros::{btf_tracepoint, map},
    maps::LruHashMap,
    programs::BtfTracePointContext,
};
use observer_common::{
    Header, flag,
    kernel::{Field, quirk},
    kind, part,
};

use crate::{
    call::Call,
    event::{self, Event, at_most},
    kernel::{self, Object},
    path::{self, AT_FDCWD},
    tree,
};

const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
const SOCK_STREAM: u16 = 1;
const MSG_FASTOPEN: u64 = 0x2000_0000;
const TCP_SYN_SENT: u8 = 2;
const TCP_CLOSE: u8 = 7;
const ENOTSOCK: u32 = 88;
const EINPROGRESS: u32 = 115;
const MAX_ADDRESS: usize = 112;
const MAX_MESSAGES: u64 = 1024;

#[repr(C)]
pub struct Destination {
    socket_inode: u64,
    has_failed: u64,
    address: [u8; MAX_ADDRESS],
}

/// A send is reported once for each socket and destination.
#[map]
static SENT_TO: LruHashMap<Destination, u8> = LruHashMap::with_max_entries(8192, 0);

/// By `struct sock`: the events of connections that were still being made.
#[map]
static IN_PROGRESS: LruHashMap<u64, Header> = LruHashMap::with_max_entries(8192, 0);

struct Sending<'a> {
    event: &'a mut Event,
    file: Object,
    messages: u64,
    is_32_bit: u64,
}

/// Sends its own events, since one call can have several.
#[inline(never)]
pub fn report(event: &mut Event, call: &Call, result: i64) {
    let operation = match call.has(quirk::MULTIPLEXED).then(|| call.argument(1)) {
        None => event.header.kind,
        Some(2) => kind::BIND,
        Some(3) => kind::CONNECT,
        Some(11) => kind::SENDTO,
        Some(16) => kind::SENDMSG,
        Some(20) => kind::SENDMMSG,
        Some(_) => return,
    };
    if event.header.errno == ENOTSOCK || (operation == kind::SENDTO && call.socket_argument(5) == 0)
    {
        return;
    }
    let file = kernel::open_file(call.socket_argument(1) as u32).unwrap_or(Object(0));
    event.header.kind = if operation == kind::BIND { kind::BIND } else { kind::CONNECT };
    if matches!(operation, kind::BIND | kind::CONNECT) {
        return report_address(
            event,
            file,
            call.socket_argument(2),
            call.socket_argument(3) as u32,
        );
    }
    // A stream ignores the address of a send, unless the send is to open it.
    let flags = call.socket_argument(if operation == kind::SENDMSG { 3 } else { 4 });
    if file.follow(Field::FileSocket).get::<u16>(Field::SocketType) == SOCK_STREAM
        && flags & MSG_FASTOPEN == 0
    {
        return;
    }
    if operation == kind::SENDTO {
        return report_send(event, file, call.socket_argument(5), call.socket_argument(6) as u32);
    }
    let count = if operation == kind::SENDMSG {
        1
    } else {
        result.max(1).cast_unsigned().min(MAX_MESSAGES)
    };
    let mut sending = Sending {
        event,
        file,
        messages: call.socket_argument(2),
        is_32_bit: call.is_32_bit.into(),
    };
    // SAFETY: the callback has the signature that the helper expects, and the context outlives it.
    unsafe { bpf_loop(count as u32, report_message as *mut _, (&raw mut sending).cast(), 0) };
}

/// Each `struct mmsghdr` begins with a pointer to its address, and that address's length.
extern "C" fn report_message(index: u64, sending: &mut Sending) -> i64 {
    let (address, length) = if sending.is_32_bit == 0 {
        let [address, length] =
            kernel::read_user::<[u64; 2]>(sending.messages + 64 * index).unwrap_or_default();
        (address, length as u32)
    } else {
        let [address, length] =
            kernel::read_user::<[u32; 2]>(sending.messages + 32 * index).unwrap_or_default();
        (address.into(), length)
    };
    if address != 0 {
        report_send(sending.event, sending.file, address, length);
    }
    0
}

#[inline(always)]
fn report_send(event: &mut Event, file: Object, address: u64, length: u32) {
    let destination = &mut event.destination;
    destination.socket_inode = file.follow(Field::FileInode).get(Field::InodeNumber);
    destination.has_failed = (event.header.errno != 0).into();
    destination.address = [0; MAX_ADDRESS];
    let known = &mut destination.address[..at_most(length.into(), MAX_ADDRESS as u64) as usize];
    // SAFETY: the helper checks the address. If it cannot be read, the report says so.
    unsafe { bpf_probe_read_user_buf(address as _, known) }.ok();
    if length != 0 && SENT_TO.insert(&*destination, 0, BPF_NOEXIST.into()).is_ok() {
        report_address(event, file, address, length);
    }
}

#[inline(never)]
fn report_address(event: &mut Event, file: Object, address: u64, length: u32) {
    event.clear_parts();
    match kernel::read_user(address) {
        Some(AF_UNIX) => path::push_folder::<{ part::WALK }>(event, AT_FDCWD, address + 2),
        // An address that is gone by now still went somewhere.
        Some(AF_INET | AF_INET6) | None if event.header.kind == kind::CONNECT => {}
        _ => return,
    }
    if !event.push_user_bytes(part::TEXT, address, (MAX_ADDRESS as u64).min(length.into())) {
        event.header.flags |= flag::PARTIAL;
    }
    let sock = file.follow(Field::FileSocket).follow(Field::SocketSock);
    // Noted first, so that an end which comes this very moment is not missed by both sides.
    if event.header.errno == EINPROGRESS && IN_PROGRESS.insert(sock.0, event.header, 0).is_ok() {
        let state = sock.get(Field::SockState);
        if state != TCP_SYN_SENT && IN_PROGRESS.remove(sock.0).is_ok() {
            event.header.errno = outcome(sock, state);
        }
    }
    if !event.send() {
        tree::count_loss(event.header.member.tree, |losses| &mut losses.system_calls);
    }
}

/// One that its process gave up on stays "in progress".
#[inline(always)]
fn outcome(sock: Object, state: u8) -> u32 {
    match sock.get(Field::SockError) {
        0 if state == TCP_CLOSE => EINPROGRESS,
        error => error,
    }
}

#[btf_tracepoint(function = "inet_sock_set_state")]
fn inet_sock_set_state(context: BtfTracePointContext) -> i32 {
    if context.arg::<u32>(1) != u32::from(TCP_SYN_SENT) {
        return 0;
    }
    let sock = Object(context.arg(0));
    // SAFETY: the entry is copied at once.
    let Some(mut header) = unsafe { IN_PROGRESS.get(sock.0) }.copied() else { return 0 };
    if IN_PROGRESS.remove(sock.0).is_ok() {
        header.kind = kind::CONNECTED;
        header.errno = outcome(sock, context.arg::<u32>(2) as u8);
        header.lengths = [0; part::COUNT];
        header.began = header.time;
        // SAFETY: the helper takes no arguments.
        header.time = unsafe { bpf_ktime_get_boot_ns() };
        // If it is lost, the connection is still known, as one in progress.
        event::send_bare(&header);
    }
    0
}
