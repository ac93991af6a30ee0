//! Turns what the judge says into records, and those records back into what it said.

mod decoder;
mod encoder;

pub use self::{decoder::Decoder, encoder::Encoder};
