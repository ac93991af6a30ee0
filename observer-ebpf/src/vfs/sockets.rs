//! Connecting, sending and receiving, with the kernel's own copy of each address.

use aya_ebpf::programs::FExitContext;
use observer_common::{Member, kernel::Field, kind};

use super::{Returning, on_return};
use crate::{
    event::Event,
    kernel::Object,
    socket,
    watch::{self, Transfer},
};

#[inline(always)]
fn connected(context: &FExitContext, pid: u32, member: &Member) {
    let Some(event) = Event::begin(13, kind::CONNECT, pid, member) else { return };
    event.header.errno = context.errno();
    socket::load_address::<true>(event, context.argument(1).0, context.argument(2).0 as u32);
    socket::report(event, context.argument(0));
}

/// The first two arguments are the socket and its message.
#[inline(always)]
fn transferred(
    context: &FExitContext,
    slot: u32,
    length: u64,
    is_received: bool,
    pid: u32,
    member: &Member,
) {
    let file = context.argument(0).follow(Field::SocketFile);
    if length > 0 && watch::may_be_on(file) {
        // It is the one buffer, in user memory, or the kernel's copy of a vector of them.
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
fn sending(context: &FExitContext, pid: u32, member: &Member) {
    const SLOT: u32 = 14;
    let (file, message) = (context.argument(0).follow(Field::SocketFile), context.argument(1));
    let (address, length) =
        (message.follow(Field::MessageAddress), message.get(Field::MessageAddressLength));
    if address != Object(0)
        && length != 0
        && socket::heeds_address(file, message.get::<u32>(Field::MessageFlags).into())
        && let Some(event) = Event::begin(SLOT, kind::CONNECT, pid, member)
    {
        event.header.errno = context.errno();
        socket::load_address::<true>(event, address.0, length);
        socket::report_send(event, file);
    }
    transferred(context, SLOT, context.argument(2).0 & u64::from(u32::MAX), false, pid, member);
}

#[inline(always)]
fn received(context: &FExitContext, slot: u32, pid: u32, member: &Member) {
    let length = (context.result() as u32).cast_signed().max(0).unsigned_abs();
    transferred(context, slot, length.into(), true, pid, member);
}

on_return! {
    __sys_connect_file => |context, pid, member| connected(context, pid, member),
    security_socket_sendmsg => |context, pid, member| sending(context, pid, member),
    inet_recvmsg => |context, pid, member| received(context, 15, pid, member),
    inet6_recvmsg => |context, pid, member| received(context, 0, pid, member),
}
