//! The runs of bytes that follow an event's header.

use bytemuck::Contiguous;

/// A *walk* is the names from a file up to the root, each ended by a NUL. A *text* is what the
/// process passed; beside a text, the walk is of the folder that the text starts from.
#[repr(usize)]
#[derive(Clone, Copy, Contiguous)]
pub enum Part {
    Walk,
    /// In an exec, this text is the variable that names its call. For a socket, it is the address.
    Text,
    /// The other walk and text are the old name of a rename or link, a symlink's target, or an
    /// exec's cwd and file name.
    OtherWalk,
    OtherText,
    /// The data is an exec's argv, or the bytes that went through a socket.
    Data,
}

impl Part {
    pub const COUNT: usize = Self::MAX_VALUE + 1;
}
