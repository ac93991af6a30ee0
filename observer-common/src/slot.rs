//! The slots that keep programs out of one another's memory.

use bytemuck::Contiguous;

/// A program's own scratch memory and loss counter on each CPU. Programs can preempt one another,
/// though never themselves, so each one that assembles events needs a slot. An exec is too large
/// for a slot, and has memory of its own.
#[repr(u32)]
#[derive(Clone, Copy, Contiguous)]
pub enum Slot {
    /// Both sensors have the first two.
    Signal,
    Listen,
    /// The tracepoint sensor has this slot, and the VFS sensor has the rest.
    SystemCall,
    Unlink,
    Rmdir,
    Mkdir,
    Symlink,
    Link,
    Rename,
    Mknod,
    Create,
    Open,
    Truncate,
    Empty,
    Chmod,
    Chown,
    Connect,
    Send,
    ReceiveIpv4,
    ReceiveIpv6,
}

impl Slot {
    pub const COUNT: u32 = Self::MAX_VALUE + 1;
}
