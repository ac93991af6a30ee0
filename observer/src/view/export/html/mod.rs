//! One page for someone who was not there. It is whole without its script, which only searches.

mod card;
mod digest;
mod fit;
mod frame;
mod page;
mod period;
mod timeline;
mod tree;

pub use self::{
    digest::Digest,
    page::write,
    period::{Cards, write as write_period},
};
