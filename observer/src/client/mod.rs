//! The client's end of the socket, for hooks and for the observer's own commands.

mod address;
mod connection;
pub mod request;

pub use self::{address::*, connection::*};
