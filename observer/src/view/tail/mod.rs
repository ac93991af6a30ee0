//! Follows sessions as they are written. It pulls stored records, so no reader, however slow, can
//! hold the daemon up.

pub mod feed;
pub mod follower;
pub mod hook;
pub mod ui;
