//! Turns the kernel's own objects into paths.

use aya_ebpf::helpers::bpf_loop;
use observer_common::{flag, kernel::Field};

use crate::{
    event::Event,
    kernel::{self, Object, offset},
};

const MAX_STEPS: u32 = 4096;
const MAX_WALK_BYTES: u32 = 8192;
pub const AT_FDCWD: u32 = (-100_i32).cast_unsigned();

const CONTINUE: i64 = 0;
const STOP: i64 = 1;

/// Climbs one name or one mount. Clears `dentry` on arriving at the top.
#[expect(clippy::mut_mut, reason = "the helper's context must lie on the stack")]
extern "C" fn step<const PART: usize>(_: u64, event: &mut &mut Event) -> i64 {
    let (dentry, mount) = (Object(event.dentry), Object(event.mount));
    if dentry == mount.at(Field::MountVfsmount).follow(Field::VfsmountRoot) {
        let parent = mount.follow(Field::MountParent);
        if parent == mount {
            event.dentry = 0;
            return STOP;
        }
        event.dentry = mount.get(Field::MountPoint);
        event.mount = parent.0;
        return CONTINUE;
    }
    if event.header.lengths[PART] > MAX_WALK_BYTES {
        return STOP;
    }
    event.push_kernel_string(PART, dentry.get(Field::DentryName));
    let parent = dentry.follow(Field::DentryParent);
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
pub fn push_walk<const PART: usize>(mut event: &mut Event, path: Object) {
    event.dentry = path.get(Field::PathDentry);
    event.mount = path.get::<u64>(Field::PathMount) - offset(Field::MountVfsmount);
    // SAFETY: the callback has the signature that the helper expects, and the context outlives it.
    unsafe { bpf_loop(MAX_STEPS, step::<PART> as *mut _, (&raw mut event).cast(), 0) };
    if event.dentry != 0 {
        event.header.flags |= flag::PARTIAL;
    }
}

/// Appends the walk of the folder that the path at `text` starts from.
#[inline(always)]
pub fn push_start<const PART: usize>(event: &mut Event, folder: u32, text: u64) {
    let fs = Object::current_task().follow(Field::TaskFs);
    let start = if kernel::read_user(text) == Some(b'/') {
        fs.at(Field::FsRoot)
    } else if folder == AT_FDCWD {
        fs.at(Field::FsPwd)
    } else if let Some(file) = kernel::open_file(folder) {
        file.at(Field::FilePath)
    } else {
        event.header.flags |= flag::PARTIAL;
        return;
    };
    push_walk::<PART>(event, start);
}
