//! Reads a command's text without evaluating it: which commands stand in it, with which words, in
//! which folders.

mod extglob;
mod parse;
mod script;
mod word;

pub use self::{
    parse::{parse, parse_by},
    script::{Command, Document, MAX_TEXT, Output, Redirect, Script, operands},
    word::{Glob, Word, quote},
};
