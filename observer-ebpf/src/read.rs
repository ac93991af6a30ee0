//! Opens for reading, for both sensors. They are many, so only a few names are looked at.

use aya_ebpf::{helpers::bpf_loop, macros::map, maps::Array};
use observer_common::{
    EventKind, Member, Slot,
    clue::{Clue, FILTER_WORDS, Start},
    flag,
    kernel::Field,
};

use crate::{
    event::Event,
    kernel::{Object, offset},
    open,
    path::{self, MainPath},
};

const MAX_FOLDERS: u32 = 256;

/// The clues of every tree. User space drops the reads that are not of the tree's own files.
#[map]
static CLUES: Array<u64> = Array::with_max_entries(FILTER_WORDS, 0);

/// Returns 1 or 0, so that many can be joined without a branch for the verifier to follow.
#[inline(always)]
fn is_known(clue: Clue) -> u64 {
    let missing = clue.bits() & !CLUES.get(clue.position()).copied().unwrap_or(0);
    ((missing | missing.wrapping_neg()) >> 63) ^ 1
}

/// Returns how the dentry's name starts, and moves on to its parent. In the usual layout, one call
/// of a helper gets both.
#[inline(never)]
fn climb(dentry: &mut Object) -> Start {
    let place = dentry.at(Field::DentryParent);
    let (parent, length, start) = if offset(Field::DentryName) == offset(Field::DentryParent) + 16 {
        let [parent, hash_and_length, name, _inode, short_name]: [u64; 5] = place.read();
        let start = if name == place.0 + 32 { short_name } else { Object(name).read() };
        (parent, (hash_and_length >> 32) as u32, start)
    } else {
        (place.read(), dentry.get(Field::DentryLength), dentry.follow(Field::DentryName).read())
    };
    *dentry = Object(parent);
    if length < 8 { start & !(u64::MAX << (8 * length)) } else { start }
}

#[inline(never)]
fn has_known_ending(dentry: Object) -> bool {
    let length: u32 = dentry.get(Field::DentryLength);
    length >= 4
        && is_known(Clue::file_ends(dentry.follow(Field::DentryName).plus(length - 4).read())) != 0
}

struct Ascent {
    dentry: Object,
    name: Start,
    known: u64,
}

extern "C" fn ascend(_: u64, ascent: &mut Ascent) -> i64 {
    let (below, name) = (ascent.dentry, ascent.name);
    ascent.name = climb(&mut ascent.dentry);
    ascent.known = is_known(Clue::named(name)) | is_known(Clue::named_in(name, ascent.name));
    (ascent.known != 0 || ascent.dentry == below).into()
}

#[inline(never)]
fn has_known_folder(dentry: Object, name: Start) -> bool {
    let mut ascent = Ascent { dentry, name, known: 0 };
    // SAFETY: the callback has the signature that the helper expects, and the context outlives it.
    unsafe { bpf_loop(MAX_FOLDERS, ascend as *mut _, (&raw mut ascent).cast(), 0) };
    ascent.known != 0
}

#[inline(never)]
fn fits_a_clue(file: Object) -> bool {
    let own = file.at(Field::FilePath).follow(Field::PathDentry);
    let mut dentry = own;
    let (name, folder, above) = (climb(&mut dentry), climb(&mut dentry), climb(&mut dentry));
    let known = is_known(Clue::file_begins(name))
        | is_known(Clue::named(name))
        | is_known(Clue::named(folder))
        | is_known(Clue::named(above))
        | is_known(Clue::named_in(name, folder))
        | is_known(Clue::named_in(folder, above));
    known != 0
        || (is_known(Clue::ANY_ENDING) != 0 && has_known_ending(own))
        || (is_known(Clue::ANY_DEPTH) != 0 && has_known_folder(dentry, above))
}

/// Reports a file that was opened so that its content can be read, if it fits a clue.
#[inline(always)]
pub fn report(file: Object, slot: Slot, pid: u32, member: &Member) {
    if fits_a_clue(file)
        && open::is_older_plain_file(file)
        && let Some(event) = Event::begin(slot, EventKind::Read, pid, member)
    {
        event.header.flags = flag::OPENED;
        path::push_walk::<MainPath>(event, file.at(Field::FilePath));
        event.send();
    }
}
