//! Puts back what a call destroyed. It runs in the command's own process, and writes as the user.
//!
//! The session's records say what is `wanted`, and its `bundles` what there is. The `plan` joins the two,
//! and `putting` carries it out, through `tree` for files and `git` for what a repository has.

mod bundles;
mod git;
mod plan;
mod putting;
mod tree;
mod wanted;

pub use self::{
    bundles::Bundles,
    plan::Plan,
    putting::{Done, put_back},
    tree::Put,
    wanted::Wanted,
};
