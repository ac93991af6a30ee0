//! Follows sessions as they are written. It pulls stored records, so no reader, however slow, can
//! hold the daemon up.

mod alert;
pub mod bookmark;
pub mod collector;
pub mod courier;
pub mod feed;
pub mod follower;
pub mod hook;
pub mod outage;
pub mod ui;
