//! Working state that a program keeps beside the event that it assembles.

use observer_common::Variable;

pub const MAX_ADDRESS: usize = 112;

/// The progress of a search through an environment. It is kept in map memory, where the verifier
/// does not track values.
#[repr(C)]
pub struct Search {
    pub wanted: Variable,
    pub at: u64,
    pub end: u64,
    pub is_midway: u64,
}

/// Where a socket connects or sends to. It is a map's key, and too large for the stack.
#[repr(C)]
pub struct Destination {
    pub socket_inode: u64,
    pub has_failed: u32,
    /// The length is zero if the address could not be read.
    pub length: u32,
    pub address: [u8; MAX_ADDRESS],
}
