//! What the agents that report through `observer hook` share.

pub mod adapter;
pub mod assumptions;
pub mod event;
pub mod extensions;
pub mod install;
pub mod lookup;
pub mod mismatch;
pub mod payload;
pub mod run;
pub mod settings;
pub mod transcript;
