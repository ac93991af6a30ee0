//! The process tree: which program each process runs, and for which call.

mod aims;
mod binding;
mod exec;
mod image;
mod lineage;
mod program;
mod shown;
mod state;

pub use self::{
    aims::{aim_of, aims_barred_by},
    binding::Launchers,
    exec::Surroundings,
    image::ProcessImage,
    lineage::Lineage,
    program::Evidence,
    state::{Process, ShellRole},
};
