//! Assembles an event in scratch memory and hands it to the ring.

use aya_ebpf::{
    helpers::{bpf_get_smp_processor_id, bpf_ktime_get_boot_ns, generated as helper},
    macros::map,
    maps::Array,
};
use observer_common::{EventKind, Header, MAX_ARGV, Member, Part, Slot, flag, kernel::Field};

use crate::{
    kernel::Typed,
    loss, ring,
    scratch::{Destination, Search},
    tree,
};

const PATH_MAX: u32 = 4096;
/// The room for all the parts before the last is a power of two, so that a mask proves offsets in
/// range.
const PATHS_ROOM: usize = 32 * 1024;
/// The room for the last part, in any event but an exec.
pub const SMALL: usize = PATH_MAX as usize;

/// Each CPU has an event for each [`Slot`], and one for its execs. A per-CPU map cannot hold values
/// this large.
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
    /// The state of a path walk is kept in map memory, where the verifier does not track values.
    pub dentry: u64,
    pub mount: u64,
    pub mount_root: u64,
    pub dentry_words: [u64; 8],
    pub search: Search,
    used: u64,
    slot: u64,
    /// The number of the `Operation` that the tracepoint sensor is reporting.
    pub operation: u32,
    pub destination: Destination,
    pub header: Header,
    body: [u8; PATHS_ROOM + SMALL],
}

#[inline(always)]
pub fn header(kind: EventKind, pid: u32, member: &Member) -> Header {
    Header {
        // SAFETY: the helper takes no arguments.
        time: unsafe { bpf_ktime_get_boot_ns() },
        began: 0,
        member: *member,
        pid,
        thread: tree::own_thread_id(),
        kind: kind as u32,
        flags: 0,
        errno: 0,
        detail: 0,
        lengths: [0; Part::COUNT],
        mounts: Typed::current_task()
            .follow(Field::TaskNamespaces)
            .follow(Field::NamespacesMounts)
            .get(Field::MountsInode),
    }
}

/// Sends an event that has no parts, or counts it as lost.
#[inline(always)]
pub fn send_bare(header: &Header) {
    if !ring::send(header, || size_of::<Header>() as u64) {
        loss::count_event(header, None);
    }
}

impl Event {
    #[inline(always)]
    pub fn begin(
        slot: Slot,
        kind: EventKind,
        pid: u32,
        member: &Member,
    ) -> Option<&'static mut Self> {
        // SAFETY: the helper takes no arguments, and the slot is this program's on this CPU.
        let event = unsafe {
            &mut *SCRATCH.get_ptr_mut(Slot::COUNT * bpf_get_smp_processor_id() + slot as u32)?
        };
        event.slot = slot as u64;
        event.reset(kind, pid, member);
        Some(event)
    }

    #[inline(always)]
    pub fn begin_exec(pid: u32, member: &Member) -> Option<&'static mut Self> {
        // SAFETY: the helper takes no arguments, and only the exec program uses this CPU's value.
        // The event's body runs on into the rest of that value.
        let event =
            unsafe { &mut *EXEC_SCRATCH.get_ptr_mut(bpf_get_smp_processor_id())?.cast::<Self>() };
        event.reset(EventKind::Exec, pid, member);
        Some(event)
    }

    #[inline(never)]
    fn reset(&mut self, kind: EventKind, pid: u32, member: &Member) {
        self.used = 0;
        self.header = header(kind, pid, member);
    }

    #[inline(always)]
    pub fn clear_parts(&mut self) {
        (self.used, self.header.flags, self.header.lengths) = (0, 0, [0; Part::COUNT]);
    }

    #[inline(always)]
    fn end(&mut self) -> *mut core::ffi::c_void {
        // SAFETY: volatile only so that the mask is not optimised out of the verifier's sight.
        let used = unsafe { (&raw const self.used).read_volatile() };
        self.body.as_mut_ptr().wrapping_add(used as usize & (PATHS_ROOM - 1)).cast()
    }

    #[inline(always)]
    fn grow(&mut self, part: Part, length: u32) {
        self.used += u64::from(length);
        self.header.lengths[part as usize] += length;
    }

    #[inline(always)]
    fn keep_string(&mut self, part: Part, result: i64) {
        match u32::try_from(result) {
            Ok(length) => self.grow(part, length),
            Err(_) => self.header.flags |= flag::PARTIAL,
        }
    }

    #[inline(always)]
    pub fn push_kernel_string(&mut self, part: Part, address: u64) {
        // SAFETY: `end` leaves room for a path; the helper checks the address.
        let result =
            unsafe { helper::bpf_probe_read_kernel_str(self.end(), PATH_MAX, address as _) };
        self.keep_string(part, result);
    }

    /// `length` must be less than the size of `words`.
    #[inline(always)]
    pub fn push_short_string(&mut self, part: Part, words: [u64; 4], length: u32) {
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
    pub fn push_user_string(&mut self, part: Part, address: u64) {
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
        // SAFETY: the words lie in the room that `end` leaves. The kernel allows these loads to be
        // unaligned.
        let word = |at| unsafe { end.cast::<u64>().add(at).read_volatile() };
        Some(([word(0), word(1), word(2), word(3)], length, result < PATH_MAX.into()))
    }

    #[inline(always)]
    pub fn push_kernel_bytes(&mut self, part: Part, address: u64, length: u64) {
        let length = at_most(length, SMALL as u64) as u32;
        // SAFETY: `end` leaves room for that many; the helper checks the address.
        if unsafe { helper::bpf_probe_read_kernel(self.end(), length, address as _) } == 0 {
            self.grow(part, length);
        }
    }

    /// Copies at most the `ROOM` that this event has. Returns false if the bytes cannot be read.
    #[inline(always)]
    pub fn push_user_bytes<const ROOM: usize>(
        &mut self,
        part: Part,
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

    /// Returns false if the ring is full.
    #[inline(always)]
    fn try_send<const ROOM: usize>(&self) -> bool {
        // The body follows the header directly.
        ring::send(&self.header, || {
            size_of::<Header>() as u64 + at_most(self.used, (PATHS_ROOM + ROOM) as u64)
        })
    }

    /// Sends an event from [`Self::begin`], or counts it as lost.
    #[inline(always)]
    pub fn send(&self) {
        if !self.try_send::<SMALL>() {
            loss::count_event(&self.header, Some(&self.slot));
        }
    }

    /// Sends an event from [`Self::begin_exec`], or counts it as lost.
    #[inline(always)]
    pub fn send_exec(&self) {
        if !self.try_send::<MAX_ARGV>() {
            loss::count_event(&self.header, None);
        }
    }
}

/// Returns the lesser value, in a form that leaves the bound on the register that the verifier sees
/// used.
#[inline(always)]
pub fn at_most(value: u64, limit: u64) -> u64 {
    // SAFETY: reads a local; volatile so that the comparison is not moved to another copy of it.
    unsafe { (&raw const value).read_volatile() }.min(limit)
}
