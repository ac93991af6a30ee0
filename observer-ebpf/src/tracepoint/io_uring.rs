//! Requests through `io_uring` make no system call of their own. Those that would be effects are
//! counted, and leave a gap.

use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use observer_common::kernel::{Field, RingRequest};

use crate::{
    kernel::{self, Object, setting},
    loss, open,
    socket::{self, AF_UNIX},
    tree,
};

const WRITEV: u8 = 2;
const WRITE_FIXED: u8 = 5;
const WRITE: u8 = 23;
const SEND: u8 = 26;
const SEND_ZC: u8 = 47;
const SENDMSG: u8 = 9;
const SENDMSG_ZC: u8 = 48;
const CONNECT: u8 = 16;
const OPENAT: u8 = 18;
const OPENAT2: u8 = 28;
const RENAMEAT: u8 = 35;
const LINKAT: u8 = 39;
const FTRUNCATE: u8 = 55;
const BIND: u8 = 56;
const FIXED_FILE: u32 = 1;

#[unsafe(no_mangle)]
static REQUEST: RingRequest = RingRequest {
    opcode: 0,
    flags: 0,
    descriptor: 0,
    open_flags: 0,
    destination: 0,
    message: 0,
    message_destination: 0,
};

#[btf_tracepoint(function = "io_uring_submit_req")]
fn io_uring_submit_req(context: BtfTracePointContext) -> i32 {
    let Some((_, member)) = tree::reported() else { return 0 };
    let request = Object(context.arg(0));
    let is_effect = match request.plus(setting!(REQUEST.opcode)).read() {
        OPENAT | OPENAT2 => {
            open::touches_content(request.plus(setting!(REQUEST.open_flags)).read())
        }
        SEND | SEND_ZC => has_destination(request) || has_datagram_peer(request),
        WRITE | WRITEV | WRITE_FIXED => has_datagram_peer(request),
        BIND => may_be_unix_socket(request),
        SENDMSG | SENDMSG_ZC | CONNECT | RENAMEAT..=LINKAT | FTRUNCATE => true,
        _ => false,
    };
    if is_effect {
        loss::count(member.tree, |losses| &mut losses.ring_requests);
    }
    0
}

#[inline(always)]
fn has_destination(request: Object) -> bool {
    let pointer = match setting!(REQUEST.destination) {
        0 => Object(request.plus(setting!(REQUEST.message)).read())
            .plus(setting!(REQUEST.message_destination)),
        offset => request.plus(offset),
    };
    pointer.read::<u64>() != 0
}

#[inline(always)]
fn has_datagram_peer(request: Object) -> bool {
    request.plus(setting!(REQUEST.flags)).read::<u32>() & FIXED_FILE == 0
        && kernel::open_file(request.plus(setting!(REQUEST.descriptor)).read())
            .is_some_and(socket::has_datagram_peer)
}

/// A file in the ring's own table, or one that is not open yet, could be any kind of socket.
#[inline(always)]
fn may_be_unix_socket(request: Object) -> bool {
    request.plus(setting!(REQUEST.flags)).read::<u32>() & FIXED_FILE != 0
        || kernel::open_file(request.plus(setting!(REQUEST.descriptor)).read()).is_none_or(|file| {
            let sock = file.follow(Field::FileSocket).follow(Field::SocketSock);
            sock.get::<u16>(Field::SockFamily) == u16::from(AF_UNIX)
        })
}
