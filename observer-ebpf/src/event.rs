//! Assembles an event in scratch memory and hands it to the ring.

use aya_ebpf::{
    helpers::{bpf_get_smp_processor_id, bpf_ktime_get_boot_ns, generated as helper},
    macros::map,
    maps::Array,
};
use observer_common::{Header, MAX_ARGV, Member, SLOTS, flag, kernel::Field, kind, part};

use crate::{environment::Search, kernel::Typed, ring, socket::Destination, tree};

const PATH_MAX: u32 = 4096;
/// Room for all the parts before the last. A power of two, so that a mask proves offsets in range.
const PATHS_ROOM: usize = 32 * 1024;
/// Room for the last part, in any event but an exec.
pub const SMALL: usize = PATH_MAX as usize;

/// `SLOTS` for each CPU, and one for its execs. A per-CPU map cannot hold values this large.
#[map]
static SCRATCH: Array<Event> = Array::with_max_entries(1, 0);
#[map]
static EXEC_SCRATCH: Array<ExecEvent> = Array::with_max_entries(1, 0);

#[repr(C)]
struct ExecEvent {
    event: Event,
    more_body: [u8; MAX_ARGV],
}

#[repr(C)]
pub struct Event {
    /// The state of a path walk. Kept in map memory, where the verifier does not track values.
    pub dentry: u64,
    pub mount: u64,
    pub mount_root: u64,
    pub dentry_words: [u64; 8],
    pub search: Search,
    used: u64,
    slot: u64,
    /// A map key, too large for the stack.
    pub destination: Destination,
    pub header: Header,
    body: [u8; PATHS_ROOM + SMALL],
}

#[inline(always)]
pub fn header(kind: u32, pid: u32, member: &Member) -> Header {
    Header {
        // SAFETY: the helper takes no arguments.
        time: unsafe { bpf_ktime_get_boot_ns() },
        began: 0,
        member: *member,
        pid,
        thread: tree::own_thread_id(),
        kind,
        flags: 0,
        errno: 0,
        detail: 0,
        lengths: [0; part::COUNT],
        mounts: Typed::current_task()
            .follow(Field::TaskNamespaces)
            .follow(Field::NamespacesMounts)
            .get(Field::MountsInode),
    }
}

/// False if the ring is full.
#[inline(always)]
pub fn send_bare(header: &Header) -> bool {
    ring::send(header, || size_of::<Header>() as u64)
}

impl Event {
    #[inline(always)]
    pub fn begin(slot: u32, kind: u32, pid: u32, member: &Member) -> Option<&'static mut Self> {
        // SAFETY: the helper takes no arguments, and the slot is this program's on this CPU.
        let event =
            unsafe { &mut *SCRATCH.get_ptr_mut(SLOTS * bpf_get_smp_processor_id() + slot)? };
        event.slot = slot.into();
        event.reset(kind, pid, member);
        Some(event)
    }

    #[inline(always)]
    pub fn begin_exec(pid: u32, member: &Member) -> Option<&'static mut Self> {
        // SAFETY: as above. The event's body runs on into the rest of the value.
        let event =
            unsafe { &mut *EXEC_SCRATCH.get_ptr_mut(bpf_get_smp_processor_id())?.cast::<Self>() };
        event.reset(kind::EXEC, pid, member);
        Some(event)
    }

    #[inline(never)]
    fn reset(&mut self, kind: u32, pid: u32, member: &Member) {
        self.used = 0;
        self.header = header(kind, pid, member);
    }

    #[inline(always)]
    pub fn clear_parts(&mut self) {
        (self.used, self.header.flags, self.header.lengths) = (0, 0, [0; part::COUNT]);
    }

    #[inline(always)]
    fn end(&mut self) -> *mut core::ffi::c_void {
        // SAFETY: volatile only so that the mask is not optimised out of the verifier's sight.
        let used = unsafe { (&raw const self.used).read_volatile() };
        self.body.as_mut_ptr().wrapping_add(used as usize & (PATHS_ROOM - 1)).cast()
    }

    #[inline(always)]
    fn grow(&mut self, part: usize, length: u32) {
        self.used += u64::from(length);
        self.header.lengths[part] += length;
    }

    #[inline(always)]
    fn keep_string(&mut self, part: usize, result: i64) {
        match u32::try_from(result) {
            Ok(length) => self.grow(part, length),
            Err(_) => self.header.flags |= flag::PARTIAL,
        }
    }

    #[inline(always)]
    pub fn push_kernel_string(&mut self, part: usize, address: u64) {
        // SAFETY: `end` leaves room for a path; the helper checks the address.
        let result =
            unsafe { helper::bpf_probe_read_kernel_str(self.end(), PATH_MAX, address as _) };
        self.keep_string(part, result);
    }

    /// `length` must be less than the size of `words`.
    #[inline(always)]
    pub fn push_short_string(&mut self, part: usize, words: [u64; 4], length: u32) {
        let end = self.end().cast::<u64>();
        // SAFETY: `end` leaves room for a path. The kernel allows these stores to be unaligned.
        unsafe {
            end.write_volatile(words[0]);
            end.add(1).write_volatile(words[1]);
            end.add(2).write_volatile(words[2]);
            end.add(3).write_volatile(words[3]);
            // A rename may have come between the length and the name.
            end.cast::<u8>().add(at_most(length.into(), 31) as usize).write_volatile(0);
        }
        self.grow(part, length + 1);
    }

    #[inline(always)]
    pub fn push_user_string(&mut self, part: usize, address: u64) {
        // SAFETY: `end` leaves room for a path; the helper checks the address.
        let result = unsafe { helper::bpf_probe_read_user_str(self.end(), PATH_MAX, address as _) };
        self.keep_string(part, result);
    }

    /// Reads a string without keeping it. Gives its first words, how much was read, and whether
    /// that was all of it.
    #[inline(always)]
    pub fn peek_user_string(&mut self, address: u64) -> Option<([u64; 4], u64, bool)> {
        let end = self.end();
        // SAFETY: `end` leaves room for a path; the helper checks the address.
        let result = unsafe { helper::bpf_probe_read_user_str(end, PATH_MAX, address as _) };
        let length = u64::try_from(result - 1).ok()?;
        // SAFETY: inside that room. The kernel allows these loads to be unaligned.
        let word = |at| unsafe { end.cast::<u64>().add(at).read_volatile() };
        Some(([word(0), word(1), word(2), word(3)], length, result < PATH_MAX.into()))
    }

    #[inline(always)]
    pub fn push_kernel_bytes(&mut self, part: usize, address: u64, length: u64) {
        let length = at_most(length, SMALL as u64) as u32;
        // SAFETY: `end` leaves room for that many; the helper checks the address.
        if unsafe { helper::bpf_probe_read_kernel(self.end(), length, address as _) } == 0 {
            self.grow(part, length);
        }
    }

    /// Copies at most the `ROOM` that this event has. False if the bytes cannot be read.
    #[inline(always)]
    pub fn push_user_bytes<const ROOM: usize>(
        &mut self,
        part: usize,
        address: u64,
        length: u64,
    ) -> bool {
        let length = at_most(length, ROOM as u64) as u32;
        // SAFETY: `end` leaves room for that many; the helper checks the address.
        let copied = unsafe { helper::bpf_probe_read_user(self.end(), length, address as _) } == 0;
        if copied {
            self.grow(part, length);
        }
        copied
    }

    /// False if the ring is full.
    #[inline(always)]
    pub fn try_send<const ROOM: usize>(&mut self) -> bool {
        // The body follows the header directly.
        ring::send(&self.header, || {
            size_of::<Header>() as u64 + at_most(self.used, (PATHS_ROOM + ROOM) as u64)
        })
    }

    #[inline(always)]
    pub fn send(&mut self) {
        if !self.try_send::<SMALL>() {
            let slot = self.slot as usize % SLOTS as usize;
            tree::count_loss(self.header.member.tree, |losses| &mut losses.effects[slot]);
        }
    }
}

/// `min`, in a form that leaves the bound on the register that the verifier sees used.
#[inline(always)]
pub fn at_most(value: u64, limit: u64) -> u64 {
    // SAFETY: reads a local; volatile so that the comparison is not moved to another copy of it.
    unsafe { (&raw const value).read_volatile() }.min(limit)
}
