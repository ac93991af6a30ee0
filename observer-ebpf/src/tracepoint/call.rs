//! A returning system call, and its arguments.

use observer_common::kernel::{Convention, Shape, quirk};

use crate::{
    event::at_most,
    kernel::{self, Object, Typed, setting},
    open::O_ACCMODE,
    path::AT_FDCWD,
};

#[unsafe(no_mangle)]
static CONVENTION: Convention =
    Convention { number: 0, number_mask: 0, mode: 0, mode_mask: 0, arguments: [[0; 2]; 6] };

/// The kernel dispatches on the low 32 bits alone.
#[inline(always)]
pub fn number(registers: Object) -> u32 {
    let place = registers.plus(setting!(CONVENTION.number));
    // SAFETY: the verifier checks this load against the kernel's own type. Every system call on
    // the machine pays for it, so it avoids the helper.
    let number = unsafe { *(place.0 as *const u32) };
    number & setting!(CONVENTION.number_mask)
}

#[inline(always)]
pub fn is_32_bit() -> bool {
    let mode: u32 = Typed::current_task().read_at(setting!(CONVENTION.mode).into());
    mode & setting!(CONVENTION.mode_mask) != 0
}

pub struct Call {
    pub registers: Object,
    pub shape: Shape,
    pub is_32_bit: bool,
}

impl Call {
    #[inline(never)]
    pub fn argument(&self, position: u8) -> u64 {
        let index = at_most(u64::from(position).wrapping_sub(1), 6) as usize;
        if index >= 6 {
            0
        } else if self.is_32_bit {
            self.registers.plus(setting!(CONVENTION.arguments[index][1])).read::<u32>().into()
        } else {
            self.registers.plus(setting!(CONVENTION.arguments[index][0])).read()
        }
    }

    /// The same, for a call that may have come through `socketcall`.
    #[inline(never)]
    pub fn socket_argument(&self, position: u8) -> u64 {
        if !self.has(quirk::MULTIPLEXED) {
            return self.argument(position);
        }
        kernel::read_user::<u32>(self.argument(2) + 4 * u64::from(position - 1)).unwrap_or(0).into()
    }

    #[inline(always)]
    pub fn folder(&self, position: u8) -> u32 {
        if position == 0 { AT_FDCWD } else { self.argument(position) as u32 }
    }

    #[inline(always)]
    pub fn has(&self, quirk: u8) -> bool {
        self.shape.quirks & quirk != 0
    }

    #[inline(always)]
    pub fn flags(&self) -> u64 {
        let argument = self.argument(self.shape.flags);
        if self.has(quirk::FLAGS_BY_POINTER) {
            kernel::read_user(argument).unwrap_or(O_ACCMODE)
        } else {
            argument
        }
    }
}
