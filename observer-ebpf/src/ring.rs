//! The ring, and each tree's share of it.

use aya_ebpf::{
    Global,
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_CONS_POS, BPF_RB_PROD_POS},
    helpers::generated as helper,
    macros::map,
    maps::{LruHashMap, RingBuf},
};
use observer_common::Header;

#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(1 << 20, 0);

/// Ends the reader's rest once an eighth of the ring is used, so that a small ring is enough.
#[map]
static ALARM: RingBuf = RingBuf::with_byte_size(4096, 0);

#[unsafe(no_mangle)]
static RING_BYTES: Global<u64> = Global::new(0);

/// What a tree has put into the ring while that was over half full.
#[repr(C)]
struct Overdraft {
    /// The ring's position when the overdraft began. Once the reader is past it, the count
    /// restarts.
    since: u64,
    bytes: u64,
}

/// The overdraft of each tree.
#[map]
static OVERDRAFTS: LruHashMap<u32, Overdraft> = LruHashMap::with_max_entries(4096, 0);

#[inline(always)]
fn query(what: u32) -> u64 {
    EVENTS.query(what.into())
}

/// The ring's first half is anybody's. Of the rest, a tree gets half as much as is still free, so
/// that one which floods the ring always leaves room for the others.
#[inline(never)]
fn has_room(tree: u32, length: u64) -> bool {
    let (used, size) = (query(BPF_RB_AVAIL_DATA), RING_BYTES.load());
    if used > size / 8 && ALARM.query(BPF_RB_AVAIL_DATA.into()) == 0 {
        ALARM.output::<u64>(used, 0).ok();
    }
    if used <= size / 2 {
        return true;
    }
    // SAFETY: processors may race on the count, which only makes the share less exact.
    match OVERDRAFTS.get_ptr_mut(tree).map(|overdraft| unsafe { &mut *overdraft }) {
        Some(overdraft) if overdraft.since > query(BPF_RB_CONS_POS) => {
            let fits = overdraft.bytes + length <= size.saturating_sub(used) / 2;
            overdraft.bytes += if fits { length } else { 0 };
            fits
        }
        _ => OVERDRAFTS
            .insert(tree, Overdraft { since: query(BPF_RB_PROD_POS), bytes: length }, 0)
            .is_ok(),
    }
}

/// Returns false if the ring has no room. `length` counts the header, and what follows it in
/// memory.
#[inline(always)]
pub fn send(header: &Header, length: impl Fn() -> u64) -> bool {
    let (ring, event) =
        ((&raw const EVENTS).cast_mut().cast(), (&raw const *header).cast_mut().cast());
    // SAFETY: the verifier checks that the length stays inside the memory that holds the header.
    has_room(header.member.tree, length())
        && unsafe { helper::bpf_ringbuf_output(ring, event, length(), 0) } == 0
}
