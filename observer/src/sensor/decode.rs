//! From the bytes in the ring to records.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use bstr::ByteSlice;
use nix::libc::{AF_INET, AF_INET6, AF_UNIX, EINTR};
use observer_common::{EventKind, Header, Member, Part, flag};

use super::{
    event::{Event, Field, Last, Unresolved},
    host_name,
};
use observer_core::{
    name::Name,
    path,
    record::{Action, Actor, Address, Body, Cause, Created, Effect, Exec, File, Gap, Mark, Record},
};

/// Errnos from this one up are the kernel's own codes for a call that a signal interrupted.
const ERESTARTSYS: u32 = 512;
const MAX_CALL_ID: usize = 256;
/// This prefix stands for the folders of a partial path that are not known.
const UNKNOWN_FOLDERS: &[u8] = "/…".as_bytes();

struct RawEvent<'a> {
    header: Header,
    parts: [&'a [u8]; Part::COUNT],
    unresolved: Vec<Unresolved>,
}

/// Splits an event into its header and what follows. An event that is too short for a header names
/// no tree, so its gap concerns every tree.
pub fn header(bytes: &[u8]) -> Result<(Header, &[u8]), Gap> {
    let (header, rest) = bytes
        .split_at_checked(size_of::<Header>())
        .ok_or_else(|| lost("it has no whole header"))?;
    Ok((bytemuck::pod_read_unaligned(header), rest))
}

/// Returns the record of an event, or a gap if it cannot be decoded. `None` is only for an event
/// that was understood and tells nothing: a bind that makes no file, or a resolver's message that
/// gives no address.
pub fn event(header: Header, rest: &[u8]) -> Option<Event> {
    let decoded = RawEvent::new(header, rest).and_then(|mut raw| Ok((raw.body()?, raw.unresolved)));
    let (body, unresolved) = decoded.unwrap_or_else(|gap| (Some(Body::Gap(gap)), Vec::new()));
    Some(Event {
        record: Record(header.time, body?),
        unresolved,
        mounts: header.mounts,
        container: None,
    })
}

fn lost(reason: &str) -> Gap {
    let detail = format!("an event from the kernel could not be decoded: {reason}");
    Gap { lost: 1, ..Gap::new(Cause::LostEvents, detail) }
}

pub fn actor(pid: u32, thread: u32, member: &Member) -> Actor {
    let observer_common::Mark { time, agent, thread: origin } = member.mark;
    let mark = (agent != 0).then_some(Mark { agent, thread: origin, time });
    Actor { pid, start: member.start, image: member.image, thread, mark }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

impl<'a> RawEvent<'a> {
    fn new(header: Header, mut rest: &'a [u8]) -> Result<Self, Gap> {
        let mut parts = [&[][..]; Part::COUNT];
        for (part, length) in parts.iter_mut().zip(header.lengths) {
            (*part, rest) = rest
                .split_at_checked(length as usize)
                .ok_or_else(|| lost("it is shorter than its header says"))?;
        }
        Ok(Self { header, parts, unresolved: Vec::new() })
    }

    fn has(&self, flag: u32) -> bool {
        self.header.flags & flag != 0
    }

    fn part(&self, part: Part) -> &'a [u8] {
        self.parts[part as usize]
    }

    fn body(&mut self) -> Result<Option<Body>, Gap> {
        let Header { pid, thread, member, began, errno, detail, kind, .. } = self.header;
        let kind =
            self.header.kind().ok_or_else(|| lost(&format!("its kind, {kind}, is unknown")))?;
        let (actor, created) = (actor(pid, thread, &member), self.has(flag::CREATED));
        let action = match kind {
            EventKind::Fork => return Ok(Some(Body::Fork { child: actor, parent: detail })),
            EventKind::Exit => return Ok(Some(Body::Exit { pid })),
            EventKind::Connected => {
                return Ok(Some(Body::Connected { began, errno: errno.cast_signed() }));
            }
            EventKind::FirstBytes => {
                let greeting = host_name::in_greeting(self.part(Part::Data));
                return Ok(Some(Body::Greeted { began, greeting }));
            }
            EventKind::DnsAnswer => return self.dns_answer(),
            EventKind::Exec => Action::Exec(Box::new(self.exec())),
            EventKind::Write => Action::Write {
                file: self.opened(),
                created,
                pipe: self.has(flag::PIPE),
                truncated: self.has(flag::TRUNCATED),
            },
            EventKind::Unlink => {
                Action::Unlink { file: self.entry(), folder: self.has(flag::FOLDER) }
            }
            EventKind::Rename => Action::Rename {
                file: self.entry(),
                from: self.other_entry(),
                created,
                exchange: self.has(flag::EXCHANGE),
            },
            EventKind::Chmod | EventKind::Chown => {
                let owner = kind == EventKind::Chown;
                Action::Chmod {
                    file: self.opened(),
                    owner,
                    to: Some(if owner { detail } else { detail & 0o7777 }),
                }
            }
            EventKind::Read => Action::Read { file: self.opened() },
            EventKind::Signal => Action::Signal {
                file: self.opened(),
                signal: detail,
                pid: began.try_into().unwrap_or(0),
            },
            EventKind::Listen => match inet_address(self.part(Part::Text)) {
                Some(own) if own.ip().is_loopback() => {
                    return Ok(Some(Body::Listening { pid, port: own.port() }));
                }
                address => Action::Listen(
                    address.ok_or_else(|| lost("it is a listener without an address"))?,
                ),
            },
            EventKind::Mkdir => self.create(Created::Folder, None),
            EventKind::Mknod => self
                .create(if self.has(flag::SOCKET) { Created::Socket } else { Created::Node }, None),
            EventKind::Link => {
                let target = self.other_entry().path;
                self.create(Created::Link, Some(target))
            }
            EventKind::Symlink => {
                self.create(Created::Symlink, Some(until_nul(self.part(Part::OtherText)).into()))
            }
            EventKind::Connect => Action::Connect(
                self.address(Field::Other, Last::Follow).unwrap_or(Address::Unreadable),
            ),
            EventKind::Bind if self.part(Part::Text).is_empty() => {
                return Err(lost("it is a bind without an address"));
            }
            EventKind::Bind => match self.address(Field::File, Last::Keep) {
                Some(Address::Unix(path)) if path.starts_with(b"/") => {
                    let file = File { path, best_effort: true, ..File::default() };
                    Action::Create { file, what: Created::Socket, target: None }
                }
                // The address is abstract, left to the kernel or invalid, so no file is made.
                _ => return Ok(None),
            },
        };
        let effect = Effect {
            errno: if errno >= ERESTARTSYS { EINTR } else { errno.cast_signed() },
            datagram: self.has(flag::DATAGRAM),
            ..Effect::new(actor, action)
        };
        Ok(Some(Body::Effect(Arc::new(effect))))
    }

    fn dns_answer(&self) -> Result<Option<Body>, Gap> {
        let server = inet_address(self.part(Part::Text))
            .ok_or_else(|| lost("it is a DNS answer without its resolver's address"))?;
        let answer = host_name::in_answer(server.ip(), self.part(Part::Data));
        Ok(answer.map(|answer| Body::Resolved(Arc::new(answer))))
    }

    fn create(&mut self, what: Created, target: Option<Name>) -> Action {
        Action::Create { file: self.entry(), what, target }
    }

    fn walk(&self, part: Part) -> Name {
        let mut path = Vec::with_capacity(self.part(part).len() + UNKNOWN_FOLDERS.len());
        path.extend_from_slice(if self.has(flag::PARTIAL) { UNKNOWN_FOLDERS } else { &[] });
        // A root's name is a slash, and a nameless file's may hold some.
        for name in self.part(part).rsplit(|&byte| byte == 0).flat_map(path::components) {
            path.push(b'/');
            path.extend_from_slice(name);
        }
        path::finish(path)
    }

    /// The path as it is spelt. If a link could be on the way, that is left for the resolver.
    fn join(&mut self, field: Field, start: Name, text: &[u8], last: Last) -> Name {
        let path = path::join(&start, text);
        if path::components(text).nth(usize::from(last == Last::Keep)).is_some() {
            self.unresolved.push(Unresolved { field, start, text: text.into(), last });
        }
        path
    }

    fn spelt(&mut self, field: Field, walk: Part, text: &[u8], last: Last) -> File {
        let relative = &text[text.iter().take_while(|&&byte| byte == b'/').count()..];
        File {
            path: self.join(field, self.walk(walk), relative, last),
            best_effort: !relative.is_empty() && !self.has(flag::EXACT),
            partial: self.has(flag::PARTIAL),
            ..File::default()
        }
    }

    fn entry(&mut self) -> File {
        self.spelt(Field::File, Part::Walk, until_nul(self.part(Part::Text)), Last::Keep)
    }

    fn other_entry(&mut self) -> File {
        self.spelt(Field::Other, Part::OtherWalk, until_nul(self.part(Part::OtherText)), Last::Keep)
    }

    fn opened(&mut self) -> File {
        let text = until_nul(self.part(Part::Text));
        if !self.has(flag::OPENED) {
            return self.spelt(
                Field::File,
                Part::Walk,
                text,
                if self.has(flag::NO_FOLLOW) { Last::Keep } else { Last::Follow },
            );
        }
        // A pipe has no path but the one that it was opened by, such as /dev/stdout.
        let path =
            if text.starts_with(b"/") { path::join(b"/", text) } else { self.walk(Part::Walk) };
        File { path, partial: self.has(flag::PARTIAL), ..File::default() }
    }

    fn exec(&mut self) -> Exec {
        if self.header.errno != 0 {
            return Exec { file: self.entry(), ..Exec::default() };
        }
        let (cwd, argv) = (self.walk(Part::OtherWalk), self.part(Part::Data));
        let invoked = until_nul(self.part(Part::OtherText));
        let script = self.has(flag::SCRIPT).then(|| {
            let start = if invoked.starts_with(b"/") { "/".into() } else { cwd.clone() };
            self.join(Field::Other, start, invoked, Last::Follow)
        });
        let words = argv.strip_suffix(b"\0").unwrap_or(argv).split(|&byte| byte == 0);
        Exec {
            file: File {
                path: self.walk(Part::Walk),
                partial: self.has(flag::PARTIAL),
                ..File::default()
            },
            call_id: until_nul(self.part(Part::Text))
                .split_once_str("=")
                .map(|(_, value)| value.to_str_lossy().chars().take(MAX_CALL_ID).collect()),
            in_virtualenv: false,
            invoked: invoked.into(),
            script,
            cwd,
            argv: words.map(Name::from).collect(),
            argv_cut: self.has(flag::NO_ARGV) || argv.len() < self.header.detail as usize,
            argv_bytes: self.header.detail,
            fileless: self.has(flag::NAMELESS),
            gains_privilege: self.has(flag::SETUID),
        }
    }

    fn address(&mut self, field: Field, last: Last) -> Option<Address> {
        let (family, rest) = self.part(Part::Text).split_first_chunk()?;
        let family = i32::from(u16::from_ne_bytes(*family));
        if family == AF_UNIX {
            return Some(Address::Unix(match rest.split_first()? {
                (0, name) => [b"@", name].concat().into(),
                _ => self.spelt(field, Part::Walk, until_nul(rest), last).path,
            }));
        }
        inet_address(self.part(Part::Text)).map(Address::Inet)
    }
}

fn inet_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let host = match i32::from(u16::from_ne_bytes(*family)) {
        AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(host, u16::from_be_bytes(*port)))
}

#[cfg(test)]
mod tests {
    use bytemuck::{Contiguous, Zeroable, bytes_of};

    use super::*;

    const RESOLVER: &[u8] = &[2, 0, 0, 53, 127, 0, 0, 1];
    const SOCKET_FILE: &[u8] = b"\x01\0/socket";

    /// Returns the bytes of an event whose only part is a text.
    fn encode(kind: u32, text: &[u8]) -> Vec<u8> {
        let mut header = Header { kind, ..Header::zeroed() };
        header.lengths[Part::Text as usize] = text.len().try_into().unwrap();
        [bytes_of(&header), text].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Body> {
        match header(bytes) {
            Ok((header, rest)) => event(header, rest).map(|event| event.record.1),
            Err(gap) => Some(Body::Gap(gap)),
        }
    }

    #[track_caller]
    fn assert_lost(bytes: &[u8], reason: &str) {
        let body = decode(bytes);
        let Some(Body::Gap(gap)) = body else { panic!("{body:?} is no gap") };
        assert_eq!((gap.cause, gap.lost), (Cause::LostEvents, 1));
        assert!(gap.detail.contains(reason), "{}", gap.detail);
    }

    #[test]
    fn an_unknown_kind_is_a_gap() {
        for kind in [0, EventKind::MAX_VALUE + 1, 256 + EventKind::Fork as u32, u32::MAX] {
            assert_lost(&encode(kind, b"name"), &format!("its kind, {kind}, is unknown"));
        }
    }

    #[test]
    fn an_event_cut_anywhere_is_a_gap() {
        for kind in EventKind::MIN_VALUE..=EventKind::MAX_VALUE {
            let bytes = encode(kind, SOCKET_FILE);
            for length in 0..bytes.len() {
                let reason = if length < size_of::<Header>() { "no whole" } else { "shorter" };
                assert_lost(&bytes[..length], reason);
            }
        }
    }

    #[test]
    fn an_event_without_its_address_is_a_gap() {
        assert_lost(&encode(EventKind::Bind as u32, b""), "bind");
        assert_lost(&encode(EventKind::DnsAnswer as u32, &RESOLVER[..6]), "DNS answer");
    }

    #[test]
    fn every_kind_gives_a_record() {
        let question = b"\0\0\x81\x80\0\x01\0\x01\0\0\0\0\x01a\x03org\0\0\x01\0\x01";
        let answer =
            [question, &b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\xc0\0\x02\x01"[..]].concat();
        for kind in EventKind::MIN_VALUE..=EventKind::MAX_VALUE {
            let is_inet = [EventKind::DnsAnswer as u32, EventKind::Listen as u32].contains(&kind);
            let text = if is_inet { RESOLVER } else { SOCKET_FILE };
            let (mut header, _) = header(&encode(kind, text)).unwrap();
            header.lengths[Part::Data as usize] = answer.len().try_into().unwrap();
            let body = decode(&[bytes_of(&header), text, &answer].concat());
            assert!(!matches!(body, None | Some(Body::Gap(_))), "{:?}: {body:?}", header.kind());
        }
    }

    #[test]
    fn an_event_that_tells_nothing_is_no_gap() {
        for address in [&b"\x01\0\0abstract"[..], b"\x01\0", b"\x01"] {
            assert!(decode(&encode(EventKind::Bind as u32, address)).is_none(), "{address:?}");
        }
        assert!(decode(&encode(EventKind::DnsAnswer as u32, RESOLVER)).is_none());
    }
}
