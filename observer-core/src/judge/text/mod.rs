//! What a call's text says, before anything has run.

mod call_paths;
mod call_text;
mod foresight;
mod named_targets;
mod requests;

pub use self::{
    call_paths::CallPaths,
    call_text::{CallText, read_command, unquote},
    foresight::{Foresight, folders_by_flag, foresee},
    named_targets::{NamedTargets, Visibility},
    requests::{Request, address_target, requests},
};
