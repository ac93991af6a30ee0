//! A returning system call, and its arguments.

use observer_common::kernel::{Field, Shape, quirk};

use crate::{
    kernel::{self, Object},
    open::O_ACCMODE,
    path::AT_FDCWD,
};

pub struct Call {
    pub registers: Object,
    pub shape: Shape,
    pub is_32_bit: bool,
}

impl Call {
    #[inline(never)]
    pub fn argument(&self, position: u8) -> u64 {
        let registers = self.registers;
        let (narrow, wide) = match position {
            1 => (registers.at(Field::RegsBx), registers.at(Field::RegsDi)),
            2 => (registers.at(Field::RegsCx), registers.at(Field::RegsSi)),
            3 => (registers.at(Field::RegsDx), registers.at(Field::RegsDx)),
            4 => (registers.at(Field::RegsSi), registers.at(Field::RegsR10)),
            5 => (registers.at(Field::RegsDi), registers.at(Field::RegsR8)),
            6 => (registers.at(Field::RegsBp), registers.at(Field::RegsR9)),
            _ => return 0,
        };
        if self.is_32_bit { narrow.read::<u32>().into() } else { wide.read() }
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
