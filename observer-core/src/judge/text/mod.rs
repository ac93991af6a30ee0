//! What a call's text says, before anything has run.

mod aim;
mod call_paths;
mod call_text;
mod foresight;
mod named_targets;
mod printing;
mod requests;

pub use self::{
    aim::{Aim, Wording},
    call_paths::CallPaths,
    call_text::{CallText, read_command, unquote},
    foresight::{Foresight, folders_by_flag, foresee},
    named_targets::{NamedTargets, Visibility},
    printing::{files_in, literals, prints, program_of},
    requests::{Request, address_target, requests},
};
