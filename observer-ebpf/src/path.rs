//! Turns the kernel's own objects into paths.

use aya_ebpf::helpers::bpf_loop;
use observer_common::{Part, flag, kernel::Field};

use crate::{
    event::Event,
    kernel::{self, Object, Typed, offset},
};

const MAX_STEPS: u32 = 4096;
const MAX_WALK_BYTES: u32 = 8192;
pub const AT_FDCWD: u32 = (-100_i32).cast_unsigned();

const CONTINUE: i64 = 0;
const STOP: i64 = 1;

/// The two parts of an event that hold one path. They are chosen by a type, so that the verifier
/// sees each part as a constant in the callback of a walk.
pub trait PathParts {
    const WALK: Part;
    const TEXT: Part;
}

/// The path that an event acts on.
pub enum MainPath {}

impl PathParts for MainPath {
    const WALK: Part = Part::Walk;
    const TEXT: Part = Part::Text;
}

/// An event's second path, such as the old name in a rename.
pub enum OtherPath {}

impl PathParts for OtherPath {
    const WALK: Part = Part::OtherWalk;
    const TEXT: Part = Part::OtherText;
}

#[inline(always)]
fn enter(event: &mut Event, mount: Object) {
    (event.mount, event.mount_root) =
        (mount.0, mount.at(Field::MountVfsmount).get(Field::VfsmountRoot));
}

/// Appends a dentry's name, and returns its parent. Calls of helpers are most of what a walk
/// costs, and in the usual layout one read gets the parent and a short name too.
#[inline(always)]
fn push_name(event: &mut Event, part: Part, dentry: Object) -> Object {
    let start = dentry.at(Field::DentryParent);
    if offset(Field::DentryName) != offset(Field::DentryParent) + 16 {
        event.push_kernel_string(part, dentry.get(Field::DentryName));
        return Object(start.read());
    }
    start.read_into(&mut event.dentry_words);
    let [parent, hash_and_length, name, _inode, short_name @ ..] = event.dentry_words;
    let length = (hash_and_length >> 32) as u32;
    if name == start.0 + 32 && (length as usize) < size_of_val(&short_name) {
        event.push_short_string(part, short_name, length);
    } else {
        event.push_kernel_string(part, name);
    }
    Object(parent)
}

/// Climbs one name or one mount. Clears `dentry` on arriving at the top.
#[expect(clippy::mut_mut, reason = "the helper's context must lie on the stack")]
extern "C" fn step<P: PathParts>(_: u64, event: &mut &mut Event) -> i64 {
    let (dentry, mount) = (Object(event.dentry), Object(event.mount));
    if dentry.0 == event.mount_root {
        let parent = mount.follow(Field::MountParent);
        if parent == mount {
            event.dentry = 0;
            return STOP;
        }
        event.dentry = mount.get(Field::MountPoint);
        enter(event, parent);
        return CONTINUE;
    }
    if event.header.lengths[P::WALK as usize] > MAX_WALK_BYTES {
        return STOP;
    }
    let parent = push_name(event, P::WALK, dentry);
    if parent == dentry {
        event.header.flags |= flag::NAMELESS;
        event.dentry = 0;
        return STOP;
    }
    event.dentry = parent.0;
    CONTINUE
}

/// Appends the walk of a `struct path`.
#[inline(always)]
pub fn push_walk<P: PathParts>(event: &mut Event, path: Object) {
    push_entry::<P>(event, path.follow(Field::PathMount), path.follow(Field::PathDentry));
}

#[inline(always)]
pub fn push_entry<P: PathParts>(mut event: &mut Event, mount: Object, dentry: Object) {
    event.dentry = dentry.0;
    enter(event, Object(mount.0 - offset(Field::MountVfsmount)));
    // SAFETY: the callback has the signature that the helper expects, and the context outlives it.
    unsafe { bpf_loop(MAX_STEPS, step::<P> as *mut _, (&raw mut event).cast(), 0) };
    if event.dentry != 0 {
        event.header.flags |= flag::PARTIAL;
    }
}

/// Appends the walk of the folder that a path starts from.
#[inline(always)]
pub fn push_folder<P: PathParts>(event: &mut Event, folder: u32, is_absolute: bool) {
    let fs = Typed::current_task().follow(Field::TaskFs).untyped();
    let start = if is_absolute {
        fs.at(Field::FsRoot)
    } else if folder == AT_FDCWD {
        fs.at(Field::FsPwd)
    } else if let Some(file) = kernel::open_file(folder) {
        file.at(Field::FilePath)
    } else {
        event.header.flags |= flag::PARTIAL;
        return;
    };
    push_walk::<P>(event, start);
}

/// Appends a path as the process passed it, after the walk of the folder that it starts from.
#[inline(never)]
pub fn push_path<P: PathParts>(event: &mut Event, folder: u32, text: u64) {
    let has_slash = kernel::read_user(text) == Some(b'/');
    let through = if has_slash { through_descriptor(text) } else { None };
    let (folder, text) = through.unwrap_or((folder, text));
    push_folder::<P>(event, folder, has_slash && through.is_none());
    event.push_user_string(P::TEXT, text);
}

/// Splits `/proc/self/fd/N/rest`: by the time that user space looked, N could be another file.
#[inline(always)]
fn through_descriptor(text: u64) -> Option<(u32, u64)> {
    const DEV_FD: u64 = u64::from_le_bytes(*b"/dev/fd/");
    const PROC_SE: u64 = u64::from_le_bytes(*b"/proc/se");
    const SELF_FD: u64 = u64::from_le_bytes(*b"self/fd/");
    let digits = match kernel::read_user(text)? {
        DEV_FD => text + 8,
        PROC_SE if kernel::read_user(text + 6) == Some(SELF_FD) => text + 14,
        _ => return None,
    };
    let mut descriptor = 0;
    for at in 0..8 {
        match kernel::read_user::<u8>(digits + at)? {
            digit @ b'0'..=b'9' => descriptor = 10 * descriptor + u32::from(digit - b'0'),
            0 if at > 0 => return Some((descriptor, digits + at)),
            b'/' if at > 0 && kernel::read_user(digits + at + 1) != Some(b'/') => {
                return Some((descriptor, digits + at + 1));
            }
            _ => return None,
        }
    }
    None
}
