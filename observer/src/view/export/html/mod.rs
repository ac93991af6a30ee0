//! One page for someone who was not there. It is whole without its script, which only searches.

mod digest;
mod fit;
mod page;
mod timeline;
mod tree;

pub use self::{digest::Digest, page::write};
