//! Which processes are tracked. User space adds a root or invites one; fork adds, and exit
//! removes, the rest.

use aya_ebpf::{Global, bindings::BPF_NOEXIST, macros::map, maps::HashMap};
use observer_common::{Member, Ticket, kernel::Field, role};

use crate::kernel::{self, Object, Typed};

/// The observer's pid namespace must be nested less deeply than this. Each level costs the verifier
/// a turn of a loop, in every program.
const NAMESPACE_LEVELS: u32 = 9;
const UPID_SIZE: u64 = 16;

#[map]
pub static MEMBERS: HashMap<u32, Member> = HashMap::with_max_entries(1 << 16, 0);

/// The member that a process becomes if it shows a ticket.
#[map]
static INVITED: HashMap<Ticket, Member> = HashMap::with_max_entries(4096, 0);

/// The inode of the observer's pid namespace, or 0 for the initial one.
#[unsafe(no_mangle)]
static PID_NAMESPACE: Global<u32> = Global::new(0);

#[inline(always)]
fn number_at(pid: Object, level: u32) -> Object {
    Object(pid.at(Field::PidNumbers).0 + UPID_SIZE * u64::from(level))
}

/// A task's process id in the observer's namespace, or 0 if it has none there.
#[inline(never)]
pub fn process_id(task: Object) -> u32 {
    let namespace = PID_NAMESPACE.load();
    if namespace == 0 {
        return task.get(Field::TaskTgid);
    }
    let pid = task.follow(Field::TaskLeader).follow(Field::TaskThreadPid);
    let depth: u32 = pid.get(Field::PidLevel);
    for level in 1..NAMESPACE_LEVELS {
        // SAFETY: reads a local; volatile so that the loop keeps the bound that the verifier needs.
        if level > unsafe { (&raw const depth).read_volatile() } {
            break;
        }
        let number = number_at(pid, level);
        if number.follow(Field::UpidNamespace).get::<u32>(Field::PidNamespaceInode) == namespace {
            return number.read();
        }
    }
    0
}

/// The id that `gettid` gives the current thread.
#[inline(always)]
pub fn own_thread_id() -> u32 {
    let task = Typed::current_task();
    match task.follow(Field::TaskThreadPid).get(Field::PidLevel) {
        0 => task.get(Field::TaskPid),
        level => number_at(Object::current_task().follow(Field::TaskThreadPid), level).read(),
    }
}

/// The current process, if it is in a tree.
#[inline(always)]
pub fn current() -> Option<(u32, &'static mut Member)> {
    let pid = if PID_NAMESPACE.load() == 0 {
        Typed::current_task().get(Field::TaskTgid)
    } else {
        process_id(Object::current_task())
    };
    // SAFETY: an entry is removed only when its process has no thread left to be current.
    Some((pid, unsafe { &mut *MEMBERS.get_ptr_mut(pid)? }))
}

/// Takes in a stranger whose new arguments end with a ticket.
#[inline(always)]
pub fn admit() -> Option<()> {
    let task = Object::current_task();
    let end: u64 = task.follow(Field::TaskMm).get(Field::MmArgEnd);
    let ticket: Ticket = kernel::read_user(end - 1 - size_of::<Ticket>() as u64)?;
    // SAFETY: the entry is copied at once.
    let invited = *unsafe { INVITED.get(&ticket) }?;
    let pid = Some(process_id(task)).filter(|pid| *pid != 0)?;
    let member = Member { start: task.get(Field::TaskStart), ..invited };
    MEMBERS.insert(pid, member, BPF_NOEXIST.into()).ok()
}

/// The current process, if its effects are to be reported.
#[inline(always)]
pub fn reported() -> Option<(u32, &'static mut Member)> {
    current().filter(|(_, member)| member.role & role::SILENT == 0)
}
