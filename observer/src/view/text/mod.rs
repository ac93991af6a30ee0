//! Text for a person at a terminal. Its styles are stripped where the output is no terminal.

pub mod call;
mod finding;
pub mod lists;
pub mod live;
pub mod session;
pub mod style;
pub mod why;
