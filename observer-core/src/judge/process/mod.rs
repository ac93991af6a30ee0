//! The process tree: which program each process runs, and for which call.

mod binding;
mod exec;
mod image;
mod lineage;
mod program;
mod shown;
mod state;

pub use self::{
    binding::Launchers,
    exec::Surroundings,
    image::ProcessImage,
    lineage::Lineage,
    state::{Process, ShellRole},
};
