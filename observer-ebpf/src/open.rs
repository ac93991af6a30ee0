//! What an open asks for, and opens for writing, for both sensors.

use observer_common::{flag, kernel::Field};

use crate::{
    event::Event,
    kernel::Object,
    path::{self, MainPath},
};

pub const O_ACCMODE: u64 = 3;
const O_WRONLY: u64 = 1;
const O_CREAT: u64 = 0o100;
pub const O_TRUNC: u64 = 0o1000;
const O_PATH: u64 = 0o1000_0000;
const O_TMPFILE: u64 = 0o2000_0000;
const FMODE_CREATED: u32 = 1 << 20;
const S_IFMT: u16 = 0o17_0000;
const S_IFREG: u16 = 0o10_0000;
const S_IFIFO: u16 = 0o1_0000;

#[inline(always)]
pub fn only_reads(flags: u64) -> bool {
    flags & O_PATH != 0 || flags & (O_ACCMODE | O_CREAT | O_TRUNC) == 0
}

#[inline(always)]
pub fn touches_content(flags: u64) -> bool {
    flags & O_PATH == 0
}

/// Whether the open gives access to what the file held.
#[inline(always)]
pub fn can_read(flags: u64) -> bool {
    flags & (O_PATH | O_TRUNC | O_WRONLY) == 0
}

#[inline(always)]
pub fn is_older_plain_file(file: Object) -> bool {
    file.get::<u32>(Field::FileMode) & FMODE_CREATED == 0
        && file.follow(Field::FileInode).get::<u16>(Field::InodeMode) & S_IFMT == S_IFREG
}

/// Returns the event's flag for an open that truncates, or 0.
#[inline(always)]
pub fn truncation(flags: u64) -> u32 {
    if flags & O_TRUNC == 0 { 0 } else { flag::TRUNCATED }
}

/// Describes an opened file. Returns false if the open changed nothing after all: it would
/// have created a file that was there.
#[inline(always)]
pub fn describe(event: &mut Event, file: Object, flags: u64) -> bool {
    let created = file.get::<u32>(Field::FileMode) & FMODE_CREATED != 0 || flags & O_TMPFILE != 0;
    if !created && flags & (O_ACCMODE | O_TRUNC) == 0 {
        return false;
    }
    event.header.flags |= if created { flag::OPENED | flag::CREATED } else { flag::OPENED };
    if !created {
        event.header.flags |=
            match file.follow(Field::FileInode).get::<u16>(Field::InodeMode) & S_IFMT {
                S_IFIFO => flag::PIPE,
                S_IFREG => truncation(flags),
                _ => 0,
            };
    }
    path::push_walk::<MainPath>(event, file.at(Field::FilePath));
    true
}
