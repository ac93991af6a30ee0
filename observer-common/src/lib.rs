//! The layouts that cross between the kernel side and the user side. Private to one build of the
//! observer: nothing here is stored or promised to other programs.
#![no_std]

pub mod clue;
pub mod kernel;
mod kind;
mod part;
mod slot;
pub mod system_call;

pub use bytemuck::Contiguous;
use bytemuck::{Pod, Zeroable};

pub use self::{kind::EventKind, part::Part, slot::Slot};

/// The most bytes of argv that an event carries.
pub const MAX_ARGV: usize = 128 * 1024;

/// A ticket ends the last argument of a command that something outside an agent's tree starts for
/// it.
pub type Ticket = [u8; 16];

/// The agent thread, and the moment, at which a branch of the tree began. Outside any branch,
/// the mark is all zero.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Mark {
    pub time: u64,
    pub agent: u32,
    pub thread: u32,
}

/// A tracked process. The key is its id in the observer's pid namespace.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Member {
    pub start: u64,
    pub mark: Mark,
    pub tree: u32,
    /// The number of the process's execs, by which a lost one shows.
    pub image: u16,
    /// The role is bits of [`role`]. A child does not inherit it.
    pub role: u16,
}

pub mod role {
    /// Each child of the process begins a branch.
    pub const MARKS: u16 = 1;
    /// Nothing is reported of the process itself, but its children are tracked.
    pub const SILENT: u16 = 2;
    /// The process is an agent's child that has not shown its call's id. It has two execs to do so.
    pub const NEWBORN: u16 = 4;
}

/// The start of an environment's entry, `NAME=`, and which of these bytes count.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Variable {
    pub name: [u64; 4],
    pub mask: [u64; 4],
}

/// What one CPU could not report of one tree.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Losses {
    pub forks: u64,
    pub exits: u64,
    pub execs: u64,
    /// Lost effects are counted by [`Slot`], so that no two programs write one counter.
    pub effects: [u64; Slot::COUNT as usize],
    /// Processes that did not fit in the tree map.
    pub untracked: u64,
    /// Effects requested through `io_uring`.
    pub ring_requests: u64,
}

/// A header opens every event. The parts follow it, in the order of [`Part`].
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    pub time: u64,
    /// In news of a connection, this is the time of the connection's own event. In a signal, it is
    /// the id of the process that was sent it.
    pub began: u64,
    pub member: Member,
    pub pid: u32,
    /// The thread's id in the process's own pid namespace.
    pub thread: u32,
    /// The number of an [`EventKind`].
    pub kind: u32,
    /// The flags are bits of [`flag`].
    pub flags: u32,
    pub errno: u32,
    /// The detail is a fork's parent, the true length of an exec's argv, a signal's number, or a
    /// file's new mode or owner.
    pub detail: u32,
    pub lengths: [u32; Part::COUNT],
    /// The inode of the process's mount namespace.
    pub mounts: u32,
}

impl Header {
    /// Returns `None` for a number that is no kind's.
    #[inline]
    #[must_use]
    pub fn kind(&self) -> Option<EventKind> {
        EventKind::from_integer(self.kind)
    }
}

pub mod flag {
    /// The name did not exist before.
    pub const CREATED: u32 = 1;
    /// The walk is of the file that the kernel opened, not of a folder.
    pub const OPENED: u32 = 1 << 1;
    /// A path is too long, or could not be read.
    pub const PARTIAL: u32 = 1 << 2;
    /// The file is in no folder: a pipe, a socket, a memfd, a deleted file.
    pub const NAMELESS: u32 = 1 << 3;
    /// The file is a pipe or socket, which holds no data.
    pub const PIPE: u32 = 1 << 4;
    pub const FOLDER: u32 = 1 << 5;
    pub const EXCHANGE: u32 = 1 << 6;
    pub const SCRIPT: u32 = 1 << 7;
    pub const SETUID: u32 = 1 << 8;
    /// Argv could not be read.
    pub const NO_ARGV: u32 = 1 << 9;
    /// The call acts on a link itself.
    pub const NO_FOLLOW: u32 = 1 << 10;
    /// Each text is one name in the folder that the kernel acted on.
    pub const EXACT: u32 = 1 << 11;
    pub const SOCKET: u32 = 1 << 12;
    pub const DATAGRAM: u32 = 1 << 13;
    /// What the file held was cut off.
    pub const TRUNCATED: u32 = 1 << 14;
}
