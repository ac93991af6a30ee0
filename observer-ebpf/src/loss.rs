//! Counts what could not be reported.

use aya_ebpf::{bindings::BPF_F_NO_PREALLOC, macros::map, maps::PerCpuHashMap};
use observer_common::{EventKind, Header, Losses};

/// The losses of each tree.
#[map]
static LOSSES: PerCpuHashMap<u32, Losses> =
    PerCpuHashMap::with_max_entries(4096, BPF_F_NO_PREALLOC);

#[inline(always)]
pub fn count(tree: u32, counter: impl FnOnce(&mut Losses) -> &mut u64) {
    if let Some(losses) = LOSSES.get_ptr_mut(tree) {
        // SAFETY: the value is this CPU's, and each counter has one program that writes it.
        *counter(unsafe { &mut *losses }) += 1;
    }
}

/// Counts an event that did not fit in the ring. `slot` is the number of the slot in which it was
/// assembled; the one effect that has none is a successful exec.
#[inline(always)]
pub fn count_event(header: &Header, slot: Option<&u64>) {
    let tree = header.member.tree;
    match header.kind() {
        Some(EventKind::Fork) => count(tree, |losses| &mut losses.forks),
        Some(EventKind::Exit) => count(tree, |losses| &mut losses.exits),
        // The connection is still known, as one in progress.
        Some(EventKind::Connected) => {}
        Some(
            EventKind::Exec
            | EventKind::Write
            | EventKind::Unlink
            | EventKind::Rename
            | EventKind::Mkdir
            | EventKind::Link
            | EventKind::Symlink
            | EventKind::Mknod
            | EventKind::Connect
            | EventKind::Bind
            | EventKind::Chmod
            | EventKind::Chown
            | EventKind::DnsAnswer
            | EventKind::FirstBytes
            | EventKind::Read
            | EventKind::Signal
            | EventKind::Listen,
        )
        | None => count(tree, |losses| {
            // The slot is read only now, so that the verifier sees its bound beside its use.
            slot.and_then(|slot| losses.effects.get_mut(*slot as usize))
                .unwrap_or(&mut losses.execs)
        }),
    }
}
