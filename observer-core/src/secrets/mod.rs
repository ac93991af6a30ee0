//! Replaces secrets with tokens before anything is judged or stored. Within a session, equal
//! secrets get equal tokens, in texts, argv and paths alike, so that the judge still matches them.

mod documents;
mod edit;
mod flags;
mod formats;
mod lexer;
mod masker;
mod named;
mod names;
mod passes;
mod programs;
mod public;
mod random;
mod repeats;
mod shape;
mod token;
mod typed;
mod value;
mod walk;

pub use self::{
    masker::Masker,
    token::{Key, is_same_word, is_veiled},
};

#[cfg(test)]
pub(crate) mod tests;
