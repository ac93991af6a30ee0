//! A returning system call, and its arguments.

use observer_common::{
    Slot,
    kernel::Convention,
    system_call::{Shape, quirk},
};

use crate::{
    kernel::{self, Typed, setting},
    open::O_ACCMODE,
    path::AT_FDCWD,
    slot::{Claimed, claim},
};

claim!(SystemCall);
/// The events of every system call are assembled in this slot.
pub const SLOT: Slot = Claimed::SystemCall;

#[unsafe(no_mangle)]
static CONVENTION: Convention =
    Convention { number: 0, number_mask: 0, mode: 0, mode_mask: 0, arguments: [[0; 2]; 6] };

/// The kernel dispatches on the low 32 bits alone.
#[inline(always)]
pub fn number(registers: Typed) -> u32 {
    registers.read_at::<u32>(setting!(CONVENTION.number).into()) & setting!(CONVENTION.number_mask)
}

#[inline(always)]
pub fn is_32_bit(task: Typed) -> bool {
    task.read_at::<u32>(setting!(CONVENTION.mode).into()) & setting!(CONVENTION.mode_mask) != 0
}

pub struct Call {
    /// The arguments by position, from 1. Position 0 stands for an argument that the call lacks.
    arguments: [u64; 8],
    pub shape: Shape,
    pub is_32_bit: bool,
}

impl Call {
    /// Loads every register, since that is cheaper than one call of a helper.
    #[inline(always)]
    pub fn new(registers: Typed, shape: Shape, is_32_bit: bool) -> Self {
        let all = |mode: usize, mask: u64| {
            let at = |index: usize| {
                registers.read_at::<u64>(setting!(CONVENTION.arguments[index][mode]).into()) & mask
            };
            [0, at(0), at(1), at(2), at(3), at(4), at(5), 0]
        };
        let arguments = if is_32_bit { all(1, u32::MAX.into()) } else { all(0, u64::MAX) };
        Self { arguments, shape, is_32_bit }
    }

    #[inline(always)]
    pub fn argument(&self, position: u8) -> u64 {
        self.arguments[usize::from(position) % 8]
    }

    /// Returns an argument of a call that may have come through `socketcall`.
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

    /// A new mode or owner follows the file that it is for.
    #[inline(always)]
    pub fn new_value(&self) -> u32 {
        self.argument(self.shape.folder.max(self.shape.path).wrapping_add(1)) as u32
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
