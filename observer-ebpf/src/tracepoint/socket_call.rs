//! Finds addresses and data in the arguments of the socket calls, and of `read` and `write`.

use aya_ebpf::helpers::bpf_loop;
use observer_common::{
    Contiguous, EventKind,
    system_call::{Operation, quirk},
};

use super::call::{Call, SLOT};
use crate::{
    event::Event,
    kernel::{self, Object},
    socket, tree,
    watch::{self, Transfer},
};

const ENOTSOCK: u32 = 88;
const MAX_MESSAGES: u64 = 1024;

// The first argument of `socketcall` selects its operation by these numbers.
const SYS_BIND: u64 = 2;
const SYS_CONNECT: u64 = 3;
const SYS_SEND: u64 = 9;
const SYS_SENDTO: u64 = 11;
const SYS_SENDMSG: u64 = 16;
const SYS_SENDMMSG: u64 = 20;

struct Sending<'a> {
    event: &'a mut Event,
    file: Object,
    messages: u64,
    is_32_bit: u64,
}

/// Reads two words of the caller's size, such as a pointer and a length.
#[inline(always)]
fn pair(address: u64, is_32_bit: bool) -> [u64; 2] {
    if is_32_bit {
        kernel::read_user::<[u32; 2]>(address).unwrap_or_default().map(u64::from)
    } else {
        kernel::read_user(address).unwrap_or_default()
    }
}

#[inline(never)]
pub fn report_addresses(event: &mut Event, call: &Call, result: i64) {
    let operation = match call.has(quirk::MULTIPLEXED).then(|| call.argument(1)) {
        None => Operation::from_integer(event.operation),
        Some(SYS_BIND) => Some(Operation::Bind),
        Some(SYS_CONNECT) => Some(Operation::Connect),
        Some(SYS_SENDTO) => Some(Operation::Sendto),
        Some(SYS_SENDMSG) => Some(Operation::Sendmsg),
        Some(SYS_SENDMMSG) => Some(Operation::Sendmmsg),
        Some(_) => None,
    };
    let Some(operation) = operation else { return };
    if event.header.errno == ENOTSOCK
        || (operation == Operation::Sendto && call.socket_argument(5) == 0)
    {
        return;
    }
    let file = kernel::open_file(call.socket_argument(1) as u32).unwrap_or(Object(0));
    let kind = if operation == Operation::Bind { EventKind::Bind } else { EventKind::Connect };
    event.header.kind = kind as u32;
    if matches!(operation, Operation::Bind | Operation::Connect) {
        socket::load_address::<false>(
            event,
            call.socket_argument(2),
            call.socket_argument(3) as u32,
        );
        if operation == Operation::Bind || !socket::only_chooses_peer(event, file) {
            socket::report(event, file);
        }
        return;
    }
    if !socket::heeds_address(
        file,
        call.socket_argument(if operation == Operation::Sendmsg { 3 } else { 4 }),
    ) {
        return;
    }
    if operation == Operation::Sendto {
        return report_send(event, file, [call.socket_argument(5), call.socket_argument(6)]);
    }
    let count = if operation == Operation::Sendmsg {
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
    let is_32_bit = sending.is_32_bit != 0;
    let message = sending.messages + index * if is_32_bit { 32 } else { 64 };
    report_send(sending.event, sending.file, pair(message, is_32_bit));
    0
}

#[inline(always)]
fn report_send(event: &mut Event, file: Object, [address, length]: [u64; 2]) {
    if address != 0 && length as u32 != 0 {
        socket::load_address::<false>(event, address, length as u32);
        socket::report_send(event, file);
    }
}

/// Reports the `length` bytes that went through the call's descriptor, if it is watched.
#[inline(never)]
pub fn report_data(call: &Call, length: u64) {
    let Some(file) = kernel::open_file(call.argument(1) as u32) else { return };
    if !watch::may_be_on(file) {
        return;
    }
    let Some((pid, member)) = tree::reported() else { return };
    let (operation, data) = (call.shape.operation(), call.argument(2));
    // A `struct msghdr` has its vector in its third word.
    let vector = |message| pair(message + if call.is_32_bit { 8 } else { 16 }, call.is_32_bit)[0];
    let [buffer, room] = match operation {
        Some(Operation::Sendmsg | Operation::Recvmsg) => pair(vector(data), call.is_32_bit),
        Some(Operation::Writev) => pair(data, call.is_32_bit),
        _ => [data, length],
    };
    let is_received = matches!(operation, Some(Operation::Read | Operation::Recvmsg));
    watch::report_transfer(
        &Transfer { file, buffer, length: length.min(room), is_received },
        SLOT,
        pid,
        member,
    );
}

#[inline(always)]
pub fn sends(call: &Call, operation: Operation) -> bool {
    operation.sends()
        || (call.has(quirk::MULTIPLEXED)
            && matches!(call.argument(1), SYS_SEND | SYS_SENDTO | SYS_SENDMSG | SYS_SENDMMSG))
}

/// Reports where the call sent, if its descriptor is a connected UDP socket.
#[inline(never)]
pub fn report_peer(call: &Call) {
    if let Some((pid, member)) = tree::reported()
        && let Some(file) = kernel::open_file(call.socket_argument(1) as u32)
        && socket::has_datagram_peer(file)
        && let Some(event) = Event::begin(SLOT, EventKind::Connect, pid, member)
    {
        socket::report_peer(event, file);
    }
}
