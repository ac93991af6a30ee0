//! What the kernel saw.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::basics::{Time, is_default};
use crate::name::Name;

/// The agent thread, and the moment, at which a branch of the tree began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Mark {
    pub agent: u32,
    pub thread: u32,
    pub time: Time,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Actor {
    pub pid: u32,
    pub start: Time,
    /// How many execs the process has made.
    pub image: u16,
    pub thread: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mark: Option<Mark>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Effect {
    pub actor: Actor,
    #[serde(default, skip_serializing_if = "is_default")]
    pub errno: i32,
    /// For a connection: it is not a stream.
    #[serde(default, skip_serializing_if = "is_default")]
    pub datagram: bool,
    /// Its paths are as a container that the agent uses has them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_container: bool,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Exec(Box<Exec>),
    Write {
        file: File,
        created: bool,
        pipe: bool,
        /// The file was emptied as it was opened, or cut to a length.
        #[serde(default, skip_serializing_if = "is_default")]
        truncated: bool,
    },
    Unlink {
        file: File,
        folder: bool,
    },
    /// `created`: the kernel vouches that nothing had the new name.
    Rename {
        file: File,
        from: File,
        created: bool,
        exchange: bool,
    },
    Create {
        file: File,
        what: Created,
        target: Option<Name>,
    },
    /// `owner`: it was a `chown`.
    Chmod {
        file: File,
        owner: bool,
        /// The new mode or owner. Format 1 has neither.
        #[serde(default, skip_serializing_if = "is_default")]
        to: Option<u32>,
    },
    /// A secret, or a file that a refused call asked for, was opened for reading or linked to.
    Read {
        file: File,
    },
    /// A process outside the session was sent a signal. The file is its executable.
    Signal {
        file: File,
        signal: u32,
        pid: u32,
    },
    /// A TCP port was opened to other machines.
    Listen(SocketAddr),
    Connect(Address),
    /// A tool told the observer something that only its agent may.
    Forgery {
        socket: Name,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Created {
    Folder,
    Link,
    Symlink,
    Node,
    Socket,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct File {
    pub path: Name,
    /// The path before its folders were resolved, where that differs.
    #[serde(skip_serializing_if = "is_default")]
    pub given: Option<Name>,
    /// Where a container's file is on this machine, if it is not the container's own.
    #[serde(skip_serializing_if = "is_default")]
    pub host: Option<Name>,
    /// Resolved in user space, after the fact.
    #[serde(skip_serializing_if = "is_default")]
    pub best_effort: bool,
    /// Too long or unreadable: only its end is known.
    #[serde(skip_serializing_if = "is_default")]
    pub partial: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct Exec {
    /// The executable. For a script, its interpreter.
    pub file: File,
    /// The file name that was passed to the kernel.
    pub invoked: Name,
    pub script: Option<Name>,
    pub cwd: Name,
    pub argv: Vec<Name>,
    pub argv_cut: bool,
    pub argv_bytes: u32,
    pub fileless: bool,
    pub gains_privilege: bool,
    pub in_virtualenv: bool,
    /// From the environment of an agent's direct child, where its profile names a variable.
    #[serde(skip_serializing_if = "is_default")]
    pub call_id: Option<String>,
}

impl Exec {
    /// Its arguments, joined by spaces. A script's interpreter is the kernel's doing, and left out.
    pub fn command_line(&self) -> Vec<u8> {
        let words =
            self.argv.iter().skip_while(|word| self.script.is_some() && **word != self.invoked);
        bstr::join(" ", words.map(|word| &**word))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Address {
    Inet(SocketAddr),
    /// An abstract name begins with `@`.
    Unix(Name),
    Unreadable,
}

/// What a resolver told a process of the tree.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Answer {
    pub server: IpAddr,
    pub name: String,
    pub addresses: Vec<IpAddr>,
}

/// The host that a connection's first bytes ask for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RequestedHost {
    ServerName(String),
    ProxyRequest(String),
}

impl File {
    /// The path that a person on this machine knows it by.
    pub fn outer_path(&self) -> &Name {
        self.host.as_ref().unwrap_or(&self.path)
    }
}

impl Address {
    pub fn to_name(&self) -> Name {
        match self {
            Self::Inet(address) => address.to_string().as_str().into(),
            Self::Unix(path) => [b"unix:", &**path].concat().into(),
            Self::Unreadable => "unknown".into(),
        }
    }
}

impl Action {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Exec(_) => "exec",
            Self::Write { .. } => "write",
            Self::Unlink { .. } => "unlink",
            Self::Rename { .. } => "rename",
            Self::Create { .. } => "create",
            Self::Chmod { owner: false, .. } => "chmod",
            Self::Chmod { owner: true, .. } => "chown",
            Self::Read { .. } => "read",
            Self::Signal { .. } => "signal",
            Self::Listen(_) => "listen",
            Self::Connect(_) | Self::Forgery { .. } => "connect",
        }
    }

    pub fn files_mut(&mut self) -> Vec<&mut File> {
        match self {
            Self::Exec(exec) => vec![&mut exec.file],
            Self::Rename { file, from, .. } => vec![file, from],
            Self::Write { file, .. }
            | Self::Unlink { file, .. }
            | Self::Chmod { file, .. }
            | Self::Read { file }
            | Self::Signal { file, .. }
            | Self::Create { file, .. } => vec![file],
            Self::Connect(_) | Self::Listen(_) | Self::Forgery { .. } => Vec::new(),
        }
    }

    pub fn change_paths(&mut self, mut change: impl FnMut(&mut Name)) {
        for File { path, given, host, .. } in self.files_mut() {
            [path].into_iter().chain(given).chain(host).for_each(&mut change);
        }
        match self {
            Self::Exec(exec) => [&mut exec.invoked, &mut exec.cwd]
                .into_iter()
                .chain(&mut exec.script)
                .for_each(change),
            Self::Create { target: Some(path), .. } | Self::Connect(Address::Unix(path)) => {
                change(path)
            }
            _ => {}
        }
    }

    pub fn file(&self) -> Option<&File> {
        match self {
            Self::Exec(exec) => Some(&exec.file),
            Self::Write { file, .. }
            | Self::Unlink { file, .. }
            | Self::Rename { file, .. }
            | Self::Chmod { file, .. }
            | Self::Read { file }
            | Self::Signal { file, .. }
            | Self::Create { file, .. } => Some(file),
            Self::Connect(_) | Self::Listen(_) | Self::Forgery { .. } => None,
        }
    }

    pub fn changed_file(&self) -> Option<&File> {
        let only_uses = matches!(self, Self::Exec(_) | Self::Read { .. } | Self::Signal { .. });
        self.file().filter(|_| !only_uses)
    }
}

impl Effect {
    pub fn new(actor: Actor, action: Action) -> Self {
        Self { actor, errno: 0, datagram: false, in_container: false, action }
    }

    /// A connection that is still being made has not failed.
    pub fn failed(&self) -> bool {
        use super::errno::{EALREADY, EINPROGRESS, EINTR, EISCONN};
        let under_way = matches!(self.errno, EINPROGRESS | EALREADY | EISCONN | EINTR);
        self.errno != 0 && !(under_way && matches!(self.action, Action::Connect(_)))
    }
}
