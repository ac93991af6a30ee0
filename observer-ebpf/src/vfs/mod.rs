//! The sensor on the kernel's own functions, where every route to an effect meets. Its paths come
//! from the objects that the kernel acted on, and other system calls never reach it.

mod entries;
mod files;
mod sockets;

use aya_ebpf::{
    EbpfContext,
    helpers::{bpf_get_func_arg, bpf_get_func_ret},
    programs::FExitContext,
};

use crate::kernel::Object;

const MAX_ERRNO: u32 = 4095;

/// Through helpers, so that one program fits each of the signatures that kernels have given a function.
trait Returning {
    fn argument(&self, position: u32) -> Object;
    fn result(&self) -> u64;

    /// Of an `int` or an error pointer.
    #[inline(always)]
    fn errno(&self) -> u32 {
        Some((self.result() as u32).wrapping_neg()).filter(|errno| *errno <= MAX_ERRNO).unwrap_or(0)
    }
}

impl Returning for FExitContext {
    #[inline(always)]
    fn argument(&self, position: u32) -> Object {
        let mut value = 0;
        // SAFETY: the helper writes one word, or nothing if there is no such argument.
        unsafe { bpf_get_func_arg(self.as_ptr(), position, &raw mut value) };
        Object(value)
    }

    #[inline(always)]
    fn result(&self) -> u64 {
        let mut value = 0;
        // SAFETY: the helper writes one word.
        unsafe { bpf_get_func_ret(self.as_ptr(), &raw mut value) };
        value
    }
}

/// Declares programs, each named after the function that it follows.
macro_rules! on_return {
    ($($function:ident => $handler:expr,)*) => {$(
        #[aya_ebpf::macros::fexit]
        fn $function(context: aya_ebpf::programs::FExitContext) -> i32 {
            if let Some((pid, member)) = crate::tree::reported() {
                let handler: fn(&aya_ebpf::programs::FExitContext, u32, &observer_common::Member) = $handler;
                handler(&context, pid, member);
            }
            0
        }
    )*};
}
use on_return;
