//! Connections, for both sensors: where they go, how one in progress ends, and where they are
//! accepted.

use aya_ebpf::{
    bindings::BPF_NOEXIST,
    helpers::{bpf_ktime_get_boot_ns, generated as helper},
    macros::{btf_tracepoint, map},
    maps::LruHashMap,
    programs::BtfTracePointContext,
};
use observer_common::{EventKind, Header, Part, flag, kernel::Field};

use crate::{
    event::{self, Event, at_most},
    kernel::{Object, inode_of},
    path::{self, AT_FDCWD, MainPath},
    scratch::{Destination, MAX_ADDRESS},
    slot::{Claimed, claim},
    tree, watch,
};

claim!(Listen);

pub const AF_UNIX: u8 = 1;
const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const SOCK_STREAM: u16 = 1;
const SOCK_DGRAM: u16 = 2;
const MSG_FASTOPEN: u64 = 0x2000_0000;
const TCP_ESTABLISHED: u8 = 1;
const TCP_SYN_SENT: u8 = 2;
const TCP_CLOSE: u8 = 7;
const TCP_LISTEN: u8 = 10;
const EINPROGRESS: u32 = 115;
const SOCKADDR_IN: u32 = 16;
const SOCKADDR_IN6: u32 = 28;
const DNS_PORT: u8 = 53;

/// A send is reported once for each socket and destination.
#[map]
static SENT_TO: LruHashMap<Destination, u8> = LruHashMap::with_max_entries(8192, 0);

/// The events of connections that were still being made, by their `struct sock`.
#[map]
static IN_PROGRESS: LruHashMap<u64, Header> = LruHashMap::with_max_entries(8192, 0);

#[inline(always)]
fn is_stream(file: Object) -> bool {
    file.follow(Field::FileSocket).get::<u16>(Field::SocketType) == SOCK_STREAM
}

/// A stream ignores the address of a send, unless the send is to open it.
#[inline(always)]
pub fn heeds_address(file: Object, flags: u64) -> bool {
    flags & MSG_FASTOPEN != 0 || !is_stream(file)
}

/// Takes in the address for the next [`report`] or [`report_send`].
#[inline(never)]
pub fn load_address<const FROM_KERNEL: bool>(event: &mut Event, address: u64, length: u32) {
    let destination = &mut event.destination;
    destination.address = [0; MAX_ADDRESS];
    let (place, length) = (
        destination.address.as_mut_ptr().cast(),
        at_most(length.into(), MAX_ADDRESS as u64) as u32,
    );
    // SAFETY: the length fits the place, and the helper checks the address.
    let result = unsafe {
        if FROM_KERNEL {
            helper::bpf_probe_read_kernel(place, length, address as _)
        } else {
            helper::bpf_probe_read_user(place, length, address as _)
        }
    };
    destination.length = if result == 0 { length } else { 0 };
}

#[inline(always)]
fn is_first_send(event: &mut Event, file: Object) -> bool {
    event.destination.socket_inode = inode_of(file);
    event.destination.has_failed = (event.header.errno != 0).into();
    SENT_TO.insert(&event.destination, 0, BPF_NOEXIST.into()).is_ok()
}

#[inline(always)]
pub fn report_send(event: &mut Event, file: Object) {
    if is_first_send(event, file) {
        report(event, file);
    }
}

/// Takes in a `connect` to the loaded address. A UDP socket's sends nothing, and programs use it to
/// learn a route, so its peer is left for [`report_peer`].
#[inline(always)]
pub fn only_chooses_peer(event: &Event, file: Object) -> bool {
    let [family, _, first, second, ..] = event.destination.address;
    if !matches!(family, AF_INET | AF_INET6)
        || file.follow(Field::FileSocket).get::<u16>(Field::SocketType) != SOCK_DGRAM
    {
        return false;
    }
    watch::note_process();
    if event.header.errno == 0 && (first, second) == (0, DNS_PORT) {
        let address = Object(event.destination.address.as_ptr() as u64).read();
        watch::begin(file, event.header.time, true, address);
    }
    true
}

/// Whether the file, which may be of any kind, is a connected UDP socket.
#[inline(always)]
pub fn has_datagram_peer(file: Object) -> bool {
    let socket = file.follow(Field::FileSocket);
    if socket.get::<u16>(Field::SocketType) != SOCK_DGRAM
        || socket.follow(Field::SocketFile) != file
    {
        return false;
    }
    let sock = socket.follow(Field::SocketSock);
    matches!(sock.get(Field::SockFamily), AF_INET | AF_INET6)
        && sock.get::<u8>(Field::SockState) == TCP_ESTABLISHED
}

/// Reports a send by a connected UDP socket. The address is the socket's own record of its peer, so
/// nothing has to be remembered of the `connect`.
#[inline(never)]
pub fn report_peer(event: &mut Event, file: Object) {
    let sock = file.follow(Field::FileSocket).follow(Field::SocketSock);
    let (ipv4, ipv6) = (sock.at(Field::SockPeerIpv4), sock.at(Field::SockPeerIpv6));
    load_end(event, sock, sock.get(Field::SockPeerPort), ipv4, ipv6);
    if is_first_send(event, file) {
        event.header.flags |= flag::DATAGRAM;
        push_address(event);
        event.send();
    }
}

/// Takes in the address of one end of a socket, from the members that hold it.
#[inline(always)]
fn load_end(event: &mut Event, sock: Object, port: [u8; 2], ipv4: Object, ipv6: Object) {
    let (family, destination) = (sock.get(Field::SockFamily), &mut event.destination);
    destination.address = [0; MAX_ADDRESS];
    destination.address[0] = family;
    destination.address[2..4].copy_from_slice(&port);
    if family == AF_INET {
        destination.address[4..8].copy_from_slice(&ipv4.read::<[u8; 4]>());
        destination.length = SOCKADDR_IN;
    } else {
        destination.address[8..24].copy_from_slice(&ipv6.read::<[u8; 16]>());
        destination.length = SOCKADDR_IN6;
    }
}

#[inline(never)]
fn report_listener(sock: Object) {
    if let Some((pid, member)) = tree::reported()
        && let Some(event) = Event::begin(Claimed::Listen, EventKind::Listen, pid, member)
    {
        let port = sock.get::<u16>(Field::SockOwnPort).to_be_bytes();
        load_end(event, sock, port, sock.at(Field::SockOwnIpv4), sock.at(Field::SockOwnIpv6));
        push_address(event);
        event.send();
    }
}

#[inline(always)]
fn push_address(event: &mut Event) {
    event.push_kernel_bytes(
        Part::Text,
        event.destination.address.as_ptr() as u64,
        event.destination.length.into(),
    );
}

/// Reports the loaded address. This sends the event itself, since one call can have several.
#[inline(never)]
pub fn report(event: &mut Event, file: Object) {
    event.clear_parts();
    let [family, _, first, second, ..] = event.destination.address;
    let is_connect = event.header.kind() == Some(EventKind::Connect);
    match family {
        AF_UNIX => path::push_folder::<MainPath>(event, AT_FDCWD, first == b'/'),
        AF_INET | AF_INET6 if is_repeat(event, file) => return,
        AF_INET | AF_INET6 if is_connect => {
            note_connection(event, file, (first, second) == (0, DNS_PORT))
        }
        // An address that is gone by now still went somewhere.
        _ if is_connect && event.destination.length == 0 => event.header.flags |= flag::PARTIAL,
        _ => return,
    }
    push_address(event);
    let sock = file.follow(Field::FileSocket).follow(Field::SocketSock);
    // The connection is noted before its state is read, so that an end which comes this very moment
    // is not missed by both sides.
    if event.header.errno == EINPROGRESS && IN_PROGRESS.insert(sock.0, &event.header, 0).is_ok() {
        let state = sock.get(Field::SockState);
        if state != TCP_SYN_SENT && IN_PROGRESS.remove(sock.0).is_ok() {
            event.header.errno = outcome(sock, state);
        }
    }
    event.send();
}

/// `io_uring`, and some programs, call `connect` again to learn how the first call ended.
#[inline(always)]
fn is_repeat(event: &Event, file: Object) -> bool {
    let Some(watch) = watch::on(file) else { return false };
    let [first, second, third]: [u64; 3] = Object(event.destination.address.as_ptr() as u64).read();
    let is_same =
        watch.address[0] == first && watch.address[1] == second && watch.address[2] == third;
    is_same && event.header.errno != EINPROGRESS && is_stream(file)
}

#[inline(always)]
fn note_connection(event: &mut Event, file: Object, is_resolver: bool) {
    let is_stream = is_stream(file);
    if !is_stream {
        event.header.flags |= flag::DATAGRAM;
    }
    if (is_resolver || is_stream) && matches!(event.header.errno, 0 | EINPROGRESS) {
        let address = Object(event.destination.address.as_ptr() as u64).read();
        watch::begin(file, event.header.time, is_resolver, address);
    }
}

/// Returns the errno of a connection. One that its process gave up on stays "in progress".
#[inline(always)]
fn outcome(sock: Object, state: u8) -> u32 {
    match sock.get(Field::SockError) {
        0 if state == TCP_CLOSE => EINPROGRESS,
        error => error,
    }
}

#[btf_tracepoint(function = "inet_sock_set_state")]
fn inet_sock_set_state(context: BtfTracePointContext) -> i32 {
    if context.arg::<u32>(2) == u32::from(TCP_LISTEN) {
        report_listener(Object(context.arg(0)));
    }
    if context.arg::<u32>(1) != u32::from(TCP_SYN_SENT) {
        return 0;
    }
    let sock = Object(context.arg(0));
    // SAFETY: the entry is copied at once.
    let Some(mut header) = unsafe { IN_PROGRESS.get(sock.0) }.copied() else { return 0 };
    if IN_PROGRESS.remove(sock.0).is_ok() {
        header.kind = EventKind::Connected as u32;
        header.errno = outcome(sock, context.arg::<u32>(2) as u8);
        header.lengths = [0; Part::COUNT];
        header.began = header.time;
        // SAFETY: the helper takes no arguments.
        header.time = unsafe { bpf_ktime_get_boot_ns() };
        event::send_bare(&header);
    }
    0
}
