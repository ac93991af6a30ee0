//! Declares programs that run as a kernel function returns, and reads that function's arguments.

use aya_ebpf::{
    EbpfContext,
    helpers::{bpf_get_func_arg, bpf_get_func_ret},
    programs::FExitContext,
};

use crate::kernel::Object;

const MAX_ERRNO: u32 = 4095;

/// A function that is returning. It is read through helpers, so that one program fits each of the
/// signatures that kernels have given the function.
pub trait Returning {
    fn argument(&self, position: u32) -> Object;
    fn result(&self) -> u64;

    /// Returns the errno in a result that is an `int` or an error pointer.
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

/// Declares programs, each named after the function that it follows. A program that assembles
/// events claims a slot with `in`, and its handler knows that slot as `SLOT`.
macro_rules! on_return {
    ($($function:ident $(in $slot:ident)? => $handler:expr,)*) => {$(
        $(crate::slot::claim!($slot);)?

        #[aya_ebpf::macros::fexit]
        fn $function(context: aya_ebpf::programs::FExitContext) -> i32 {
            $(const SLOT: observer_common::Slot = crate::slot::Claimed::$slot;)?
            if let Some((pid, member)) = crate::tree::reported() {
                let handler: fn(&aya_ebpf::programs::FExitContext, u32, &observer_common::Member) = $handler;
                handler(&context, pid, member);
            }
            0
        }
    )*};
}
pub(super) use on_return;
