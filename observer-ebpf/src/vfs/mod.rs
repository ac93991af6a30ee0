//! The sensor on the kernel's own functions, where every route to an effect meets. Its paths come
//! from the objects that the kernel acted on, and other system calls never reach it.

mod entries;
mod files;
mod hook;
mod sockets;
