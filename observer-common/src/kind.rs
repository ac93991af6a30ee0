//! The kinds of event that cross the ring.

use bytemuck::Contiguous;

/// What an event tells. The decoder and the loss counters match every kind by name, so a new one
/// does not compile until both handle it.
///
/// No kind is 0, so blank memory is no event. Add a kind at the end: the fuzzer's seeds hold these
/// numbers.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
pub enum EventKind {
    Fork = 1,
    Exit,
    Exec,
    /// A file was opened for writing, or truncated.
    Write,
    Unlink,
    Rename,
    Mkdir,
    Link,
    Symlink,
    Mknod,
    /// A stream or a Unix socket was connected, or a socket sent to a new destination.
    Connect,
    Bind,
    /// A connection that was in progress has its result.
    Connected,
    Chmod,
    Chown,
    /// A resolver sent these bytes.
    DnsAnswer,
    /// A connection began by sending these bytes.
    FirstBytes,
    /// A file that fits a [clue](crate::clue) was opened for reading.
    Read,
    /// A process outside the tree was sent a signal that can end or stop it.
    Signal,
    /// A socket began to accept connections.
    Listen,
}
