//! From the bytes in the ring to records.

use std::{
    net::{IpAddr, SocketAddr},
    rc::Rc,
};

use bstr::ByteSlice;
use nix::libc::{AF_INET, AF_INET6, AF_UNIX, EINTR};
use observer_common::{Header, Member, flag, kind, part};

use super::{
    host_name,
    resolve::{Last, Resolver},
};
use crate::{
    name::Name,
    path,
    record::{Action, Actor, Address, Body, Created, Effect, Exec, File, Mark},
};

/// From here up are the kernel's own codes for a call that a signal interrupted.
const ERESTARTSYS: u32 = 512;
const MAX_CALL_ID: usize = 256;
/// Stands for the folders of a partial path that are not known.
const UNKNOWN_FOLDERS: &[u8] = "/…".as_bytes();

struct Event<'a> {
    header: Header,
    parts: [&'a [u8]; part::COUNT],
    resolver: &'a mut Resolver,
}

/// The header, and what follows it.
pub fn header(bytes: &[u8]) -> Option<(Header, &[u8])> {
    let (header, rest) = bytes.split_at_checked(size_of::<Header>())?;
    Some((bytemuck::pod_read_unaligned(header), rest))
}

pub fn event(header: Header, mut rest: &[u8], resolver: &mut Resolver) -> Option<Body> {
    let mut parts = [&[][..]; part::COUNT];
    for (part, length) in parts.iter_mut().zip(header.lengths) {
        (*part, rest) = rest.split_at_checked(length as usize)?;
    }
    let Header { pid, thread, member, .. } = header;
    let actor = actor(pid, thread, &member);
    Some(match header.kind {
        kind::FORK => Body::Fork { child: actor, parent: header.detail },
        kind::CONNECTED => {
            Body::Connected { began: header.began, errno: header.errno.cast_signed() }
        }
        kind::GREETING => Body::Greeted {
            began: header.began,
            greeting: host_name::in_greeting(parts[part::ARGV]),
        },
        kind::ANSWER => Body::Resolved(Rc::new(host_name::in_answer(
            inet_address(parts[part::TEXT])?.ip(),
            parts[part::ARGV],
        )?)),
        kind::EXIT => Body::Exit { pid },
        _ => {
            let errno =
                if header.errno >= ERESTARTSYS { EINTR } else { header.errno.cast_signed() };
            let effect = Effect {
                errno,
                datagram: header.flags & flag::DATAGRAM != 0,
                ..Effect::new(actor, Event { header, parts, resolver }.action()?)
            };
            resolver.observe(&effect);
            Body::Effect(Rc::new(effect))
        }
    })
}

pub fn actor(pid: u32, thread: u32, member: &Member) -> Actor {
    let observer_common::Mark { time, agent, thread: origin } = member.mark;
    let mark = (agent != 0).then_some(Mark { agent, thread: origin, time });
    Actor { pid, start: member.start, image: member.image, thread, mark }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

impl Event<'_> {
    fn has(&self, flag: u32) -> bool {
        self.header.flags & flag != 0
    }

    fn action(&mut self) -> Option<Action> {
        let created = self.has(flag::CREATED);
        Some(match self.header.kind {
            kind::EXEC => Action::Exec(Box::new(self.exec())),
            kind::WRITE => {
                Action::Write { file: self.opened(), created, pipe: self.has(flag::PIPE) }
            }
            kind::UNLINK => Action::Unlink { file: self.entry(), folder: self.has(flag::FOLDER) },
            kind::RENAME => Action::Rename {
                file: self.entry(),
                from: self.other_entry(),
                created,
                exchange: self.has(flag::EXCHANGE),
            },
            kind::CHMOD | kind::CHOWN => {
                Action::Chmod { file: self.opened(), owner: self.header.kind == kind::CHOWN }
            }
            kind::MKDIR => self.create(Created::Folder, None),
            kind::MKNOD => self
                .create(if self.has(flag::SOCKET) { Created::Socket } else { Created::Node }, None),
            kind::LINK => {
                let target = self.other_entry().path;
                self.create(Created::Link, Some(target))
            }
            kind::SYMLINK => {
                self.create(Created::Symlink, Some(until_nul(self.parts[part::OTHER_TEXT]).into()))
            }
            kind::CONNECT => {
                Action::Connect(self.address(Last::Follow).unwrap_or(Address::Unreadable))
            }
            kind::BIND => match self.address(Last::Keep)? {
                Address::Unix(path) if path.starts_with(b"/") => {
                    let file = File { path, best_effort: true, ..File::default() };
                    Action::Create { file, what: Created::Socket, target: None }
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    fn create(&mut self, what: Created, target: Option<Name>) -> Action {
        Action::Create { file: self.entry(), what, target }
    }

    fn walk(&self, part: usize) -> Name {
        let mut path = Vec::with_capacity(self.parts[part].len() + UNKNOWN_FOLDERS.len());
        path.extend_from_slice(if self.has(flag::PARTIAL) { UNKNOWN_FOLDERS } else { &[] });
        // A root's name is a slash, and a nameless file's may hold some.
        for name in self.parts[part].rsplit(|&byte| byte == 0).flat_map(path::components) {
            path.push(b'/');
            path.extend_from_slice(name);
        }
        path::finish(path)
    }

    fn resolve(&mut self, walk: usize, text: &[u8], last: Last) -> File {
        let start = self.walk(walk);
        let relative = &text[text.iter().take_while(|&&byte| byte == b'/').count()..];
        let path = self.resolver.resolve(&start, relative, last, &self.header);
        let is_as_given = path::below(&start, &path) == Some(relative);
        let given =
            (!is_as_given).then(|| path::join(&start, relative)).filter(|given| *given != path);
        File {
            path,
            given,
            host: None,
            best_effort: !relative.is_empty() && !self.has(flag::EXACT),
            partial: self.has(flag::PARTIAL),
        }
    }

    fn entry(&mut self) -> File {
        self.resolve(part::WALK, until_nul(self.parts[part::TEXT]), Last::Keep)
    }

    fn other_entry(&mut self) -> File {
        self.resolve(part::OTHER_WALK, until_nul(self.parts[part::OTHER_TEXT]), Last::Keep)
    }

    fn opened(&mut self) -> File {
        let text = until_nul(self.parts[part::TEXT]);
        if !self.has(flag::OPENED) {
            return self.resolve(
                part::WALK,
                text,
                if self.has(flag::NO_FOLLOW) { Last::Keep } else { Last::Follow },
            );
        }
        // A pipe has no path but the one that it was opened by, such as /dev/stdout.
        let path =
            if text.starts_with(b"/") { path::join(b"/", text) } else { self.walk(part::WALK) };
        File { path, partial: self.has(flag::PARTIAL), ..File::default() }
    }

    fn exec(&mut self) -> Exec {
        if self.header.errno != 0 {
            return Exec { file: self.entry(), ..Exec::default() };
        }
        let (cwd, argv) = (self.walk(part::OTHER_WALK), self.parts[part::ARGV]);
        let invoked = until_nul(self.parts[part::OTHER_TEXT]);
        let script = self.has(flag::SCRIPT).then(|| {
            let start: &[u8] = if invoked.starts_with(b"/") { b"/" } else { &cwd };
            self.resolver.resolve(start, invoked, Last::Follow, &self.header)
        });
        let words = argv.strip_suffix(b"\0").unwrap_or(argv).split(|&byte| byte == 0);
        Exec {
            file: File {
                path: self.walk(part::WALK),
                partial: self.has(flag::PARTIAL),
                ..File::default()
            },
            call_id: until_nul(self.parts[part::TEXT])
                .split_once_str("=")
                .map(|(_, value)| value.to_str_lossy().chars().take(MAX_CALL_ID).collect()),
            in_virtualenv: super::resolve::is_in_virtualenv(&path::join(&cwd, invoked)),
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

    fn address(&mut self, last: Last) -> Option<Address> {
        let (family, rest) = self.parts[part::TEXT].split_first_chunk()?;
        let family = i32::from(u16::from_ne_bytes(*family));
        if family == AF_UNIX {
            return Some(Address::Unix(match rest.split_first()? {
                (0, name) => [b"@", name].concat().into(),
                _ => self.resolve(part::WALK, until_nul(rest), last).path,
            }));
        }
        inet_address(self.parts[part::TEXT]).map(Address::Inet)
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
