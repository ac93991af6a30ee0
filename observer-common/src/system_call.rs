//! How the loader describes each traced system call to the tracepoint sensor.

use bytemuck::{Contiguous, Pod, Zeroable};

use crate::kind::EventKind;

/// System call numbers are below this limit.
pub const SYSTEM_CALLS: usize = 512;

/// What a system call does. Calls that differ only in their [`Shape`] share an operation.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
pub enum Operation {
    /// No operation is 0, which stands for a call that is not traced.
    Open = 1,
    Unlink,
    Rename,
    Mkdir,
    Link,
    Symlink,
    Mknod,
    Chmod,
    Chown,
    Exec,
    Connect,
    Bind,
    Sendmmsg,
    Sendto,
    Sendmsg,
    Read,
    Recvmsg,
    Write,
    Writev,
    /// An open file is cut to the length that stands in place of the flags (`ftruncate`).
    Cut,
}

impl Operation {
    /// The kind of event that reports the call, or `None` if only its data is of interest.
    #[must_use]
    pub fn event_kind(self) -> Option<EventKind> {
        Some(match self {
            Self::Open | Self::Cut => EventKind::Write,
            Self::Unlink => EventKind::Unlink,
            Self::Rename => EventKind::Rename,
            Self::Mkdir => EventKind::Mkdir,
            Self::Link => EventKind::Link,
            Self::Symlink => EventKind::Symlink,
            Self::Mknod => EventKind::Mknod,
            Self::Chmod => EventKind::Chmod,
            Self::Chown => EventKind::Chown,
            Self::Exec => EventKind::Exec,
            Self::Connect | Self::Sendmmsg | Self::Sendto | Self::Sendmsg => EventKind::Connect,
            Self::Bind => EventKind::Bind,
            Self::Read | Self::Recvmsg | Self::Write | Self::Writev => return None,
        })
    }

    /// Whether the call sends, if its descriptor is a socket.
    #[inline]
    #[must_use]
    pub fn sends(self) -> bool {
        matches!(self, Self::Sendmmsg | Self::Sendto | Self::Sendmsg | Self::Write | Self::Writev)
    }

    /// Whether the call's data is searched for a host's name.
    #[inline]
    #[must_use]
    pub fn has_data(self) -> bool {
        match self {
            Self::Sendto
            | Self::Sendmsg
            | Self::Read
            | Self::Recvmsg
            | Self::Write
            | Self::Writev => true,
            Self::Open
            | Self::Cut
            | Self::Unlink
            | Self::Rename
            | Self::Mkdir
            | Self::Link
            | Self::Symlink
            | Self::Mknod
            | Self::Chmod
            | Self::Chown
            | Self::Exec
            | Self::Connect
            | Self::Bind
            | Self::Sendmmsg => false,
        }
    }
}

/// What a system call does, and where it keeps its arguments. Positions count from 1; 0 means that
/// the call has no such argument. The shape of a call that is not traced is all zero.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Shape {
    operation: u8,
    pub folder: u8,
    pub path: u8,
    pub other_folder: u8,
    pub other_path: u8,
    pub flags: u8,
    /// The call's quirks are bits of [`quirk`].
    pub quirks: u8,
    /// The loader works the kind out, which spares the kernel side a table.
    event_kind: u8,
}

pub mod quirk {
    /// The flags argument points to the flags (`openat2`).
    pub const FLAGS_BY_POINTER: u8 = 1;
    /// The call returns no descriptor (`truncate`).
    pub const NO_DESCRIPTOR: u8 = 1 << 1;
    /// The call removes folders only (`rmdir`).
    pub const FOLDER: u8 = 1 << 2;
    /// The first argument selects the operation, the second points to its own (`socketcall`).
    pub const MULTIPLEXED: u8 = 1 << 3;
    /// The call acts on a link itself (`lchown`).
    pub const NO_FOLLOW: u8 = 1 << 4;
}

// A shape keeps each of these in a byte.
const _: () = assert!(Operation::MAX_VALUE < 256 && EventKind::MAX_VALUE < 256);

impl Shape {
    /// `positions` are those of the folder, path, other folder, other path and flags.
    #[must_use]
    pub fn new(operation: Operation, positions: [u8; 5], quirks: u8) -> Self {
        let [folder, path, other_folder, other_path, flags] = positions;
        Self {
            operation: operation as u8,
            folder,
            path,
            other_folder,
            other_path,
            flags,
            quirks,
            event_kind: operation.event_kind().map_or(0, |kind| kind as u8),
        }
    }

    #[must_use]
    pub fn from_bits(bits: u64) -> Self {
        bytemuck::cast(bits)
    }

    /// Returns `None` for a call that is not traced.
    #[inline]
    #[must_use]
    pub fn operation(self) -> Option<Operation> {
        Operation::from_integer(self.operation.into())
    }

    /// Returns the [`Operation::event_kind`] of the call.
    #[inline]
    #[must_use]
    pub fn event_kind(self) -> Option<EventKind> {
        EventKind::from_integer(self.event_kind.into())
    }
}
