//! The layouts that cross between the kernel side and the user side. Private to one build of the
//! observer: nothing here is stored or promised to other programs.
#![no_std]

pub mod kernel;

use bytemuck::{Pod, Zeroable};

/// The most bytes of argv that an event carries.
pub const MAX_ARGV: usize = 128 * 1024;

/// Programs can preempt one another, though never themselves, so each has scratch memory of its own.
pub const SLOTS: u32 = 16;

/// Ends the last argument of a command that is started for an agent by something outside its tree.
pub type Ticket = [u8; 16];

/// The agent thread, and the moment, at which a branch of the tree began. All zero outside any.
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
    /// Counts its execs, so that a lost one shows.
    pub image: u16,
    /// Bits of [`role`]. Not inherited.
    pub role: u16,
}

pub mod role {
    /// Each child begins a branch.
    pub const MARKS: u16 = 1;
    /// Its children are tracked, but nothing is reported of the process itself.
    pub const SILENT: u16 = 2;
    /// An agent's child, until it shows its call's id. It has two execs to do so.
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
    /// For each slot, so that no two programs write one counter.
    pub effects: [u64; SLOTS as usize],
    /// Processes that did not fit in the tree map.
    pub untracked: u64,
    /// Effects requested through `io_uring`.
    pub ring_requests: u64,
}

/// Opens every event. Its parts follow, in the order of [`part`].
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    pub time: u64,
    /// For news of a connection, the time of the connection's own event.
    pub began: u64,
    pub member: Member,
    pub pid: u32,
    /// In the process's own pid namespace.
    pub thread: u32,
    /// One of [`kind`].
    pub kind: u32,
    /// Bits of [`flag`].
    pub flags: u32,
    pub errno: u32,
    /// For a fork, the parent. For an exec, the true length of argv.
    pub detail: u32,
    pub lengths: [u32; part::COUNT],
    /// The inode of the process's mount namespace.
    pub mounts: u32,
}

/// A *walk* is the names from a file up to the root, each ended by a NUL. A *text* is what the
/// process passed; beside one, the walk is of the folder that it starts from.
pub mod part {
    pub const WALK: usize = 0;
    /// For an exec, the variable that names its call.
    pub const TEXT: usize = 1;
    /// The old name of a rename or link, a symlink's target, or an exec's cwd and file name.
    pub const OTHER_WALK: usize = 2;
    pub const OTHER_TEXT: usize = 3;
    /// Or a socket's data.
    pub const ARGV: usize = 4;
    pub const COUNT: usize = 5;
}

pub mod kind {
    pub const FORK: u32 = 1;
    pub const EXIT: u32 = 2;
    pub const EXEC: u32 = 3;
    pub const WRITE: u32 = 4;
    pub const UNLINK: u32 = 5;
    pub const RENAME: u32 = 6;
    pub const MKDIR: u32 = 7;
    pub const LINK: u32 = 8;
    pub const SYMLINK: u32 = 9;
    pub const MKNOD: u32 = 10;
    pub const CONNECT: u32 = 11;
    pub const BIND: u32 = 12;
    /// These three are reported as `CONNECT`.
    pub const SENDTO: u32 = 13;
    pub const SENDMSG: u32 = 14;
    pub const SENDMMSG: u32 = 15;
    pub const CONNECTED: u32 = 16;
    pub const CHMOD: u32 = 17;
    pub const CHOWN: u32 = 18;
    /// What a resolver sent, and the first bytes that a connection sent.
    pub const ANSWER: u32 = 19;
    pub const GREETING: u32 = 20;
    /// Calls that are looked at only for those two.
    pub const READ: u32 = 21;
    pub const RECVMSG: u32 = 22;
    pub const WRITE_DATA: u32 = 23;
    pub const WRITEV: u32 = 24;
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
    /// A pipe or socket, which holds no data.
    pub const PIPE: u32 = 1 << 4;
    pub const FOLDER: u32 = 1 << 5;
    pub const EXCHANGE: u32 = 1 << 6;
    pub const SCRIPT: u32 = 1 << 7;
    pub const SETUID: u32 = 1 << 8;
    /// Argv could not be read.
    pub const NO_ARGV: u32 = 1 << 9;
    /// It acts on a link itself.
    pub const NO_FOLLOW: u32 = 1 << 10;
    /// Each text is one name in the folder that the kernel acted on.
    pub const EXACT: u32 = 1 << 11;
    pub const SOCKET: u32 = 1 << 12;
    pub const DATAGRAM: u32 = 1 << 13;
}
