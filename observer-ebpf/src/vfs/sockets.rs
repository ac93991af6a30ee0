//! Connecting, sending and receiving, with the kernel's own copy of each address.

use aya_ebpf::programs::FExitContext;
use observer_common::{EventKind, Member, Slot, kernel::Field};

use super::hook::{Returning, on_return};
use crate::{
    event::Event,
    kernel::Object,
    socket,
    watch::{self, Transfer},
};

#[inline(always)]
fn connected(context: &FExitContext, slot: Slot, pid: u32, member: &Member) {
    let Some(event) = Event::begin(slot, EventKind::Connect, pid, member) else { return };
    event.header.errno = context.errno();
    socket::load_address::<true>(event, context.argument(1).0, context.argument(2).0 as u32);
    if !socket::only_chooses_peer(event, context.argument(0)) {
        socket::report(event, context.argument(0));
    }
}

/// Reports the data of a function whose first two arguments are the socket and its message.
#[inline(always)]
fn transferred(
    context: &FExitContext,
    slot: Slot,
    length: u64,
    is_received: bool,
    pid: u32,
    member: &Member,
) {
    let file = context.argument(0).follow(Field::SocketFile);
    if length > 0 && watch::may_be_on(file) {
        // The data is the one buffer, in user memory, or the kernel's copy of a vector of them.
        let data = context.argument(1).follow(Field::MessageData);
        let [buffer, room] = if data.0.cast_signed() < 0 { data.read() } else { [data.0, length] };
        watch::report_transfer(
            &Transfer { file, buffer, length: length.min(room), is_received },
            slot,
            pid,
            member,
        );
    }
}

#[inline(always)]
fn sending(context: &FExitContext, slot: Slot, pid: u32, member: &Member) {
    let (file, message) = (context.argument(0).follow(Field::SocketFile), context.argument(1));
    let (address, length) =
        (message.follow(Field::MessageAddress), message.get(Field::MessageAddressLength));
    if address != Object(0)
        && length != 0
        && socket::heeds_address(file, message.get::<u32>(Field::MessageFlags).into())
        && let Some(event) = Event::begin(slot, EventKind::Connect, pid, member)
    {
        event.header.errno = context.errno();
        socket::load_address::<true>(event, address.0, length);
        socket::report_send(event, file);
    }
    if socket::has_datagram_peer(file)
        && let Some(event) = Event::begin(slot, EventKind::Connect, pid, member)
    {
        event.header.errno = context.errno();
        socket::report_peer(event, file);
    }
    transferred(context, slot, context.argument(2).0 & u64::from(u32::MAX), false, pid, member);
}

#[inline(always)]
fn received(context: &FExitContext, slot: Slot, pid: u32, member: &Member) {
    let length = (context.result() as u32).cast_signed().max(0).unsigned_abs();
    transferred(context, slot, length.into(), true, pid, member);
}

on_return! {
    __sys_connect_file in Connect => |context, pid, member| connected(context, SLOT, pid, member),
    security_socket_sendmsg in Send => |context, pid, member| sending(context, SLOT, pid, member),
    inet_recvmsg in ReceiveIpv4 => |context, pid, member| received(context, SLOT, pid, member),
    inet6_recvmsg in ReceiveIpv6 => |context, pid, member| received(context, SLOT, pid, member),
}
