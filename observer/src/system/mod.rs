//! Small services of the operating system, for every other part.

pub mod caller;
pub mod capabilities;
pub mod clock;
pub mod descriptors;
pub mod dir_entry;
pub mod host;
pub mod policy_file;
pub mod priority;
pub mod process;
pub mod readiness;
