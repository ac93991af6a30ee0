//! Follows the tracked process trees and reports their effects. Knows nothing of calls or policy.
#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "this crate is the kernel boundary")]
#![expect(clippy::inline_always, reason = "the verifier must see offsets as constants")]
#![expect(clippy::cast_possible_truncation, reason = "registers hold narrower arguments")]
#![expect(clippy::needless_borrows_for_generic_args, reason = "a copy would not fit on the stack")]
#![expect(clippy::needless_pass_by_value, reason = "aya fixes the signature of a program")]

mod environment;
mod event;
mod kernel;
mod loss;
mod open;
mod path;
mod process;
mod read;
mod ring;
mod scratch;
mod signal;
mod slot;
mod socket;
mod tracepoint;
mod tree;
mod vfs;
mod watch;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier rejects the object if this can be reached.
    loop {}
}
