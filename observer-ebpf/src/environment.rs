//! Finds one variable in the environment of a new program. No other leaves the kernel.

use aya_ebpf::{helpers::bpf_loop, macros::map, maps::HashMap};
use observer_common::{Part, Variable, kernel::Field};

use crate::{event::Event, kernel::Object};

const MAX_STEPS: u32 = 8192;

/// The variable by which each tree's agent names its calls.
#[map]
static VARIABLES: HashMap<u32, Variable> = HashMap::with_max_entries(4096, 0);

/// Looks at one string, or at one piece of a long one.
#[expect(clippy::mut_mut, reason = "the helper's context must lie on the stack")]
extern "C" fn step(_: u64, event: &mut &mut Event) -> i64 {
    let at = event.search.at;
    if at >= event.search.end {
        return 1;
    }
    let Some((start, length, is_whole)) = event.peek_user_string(at) else { return 1 };
    let Variable { name, mask } = &event.search.wanted;
    let differs = |word: usize| (start[word] & mask[word]) ^ name[word];
    if event.search.is_midway | differs(0) | differs(1) | differs(2) | differs(3) == 0 {
        event.push_user_string(Part::Text, at);
        return 1;
    }
    event.search.at += length + u64::from(is_whole);
    event.search.is_midway = u64::from(!is_whole);
    0
}

/// Appends `NAME=value`, if the tree's agent names its calls by a variable.
#[inline(always)]
pub fn push_variable(mut event: &mut Event, memory: Object) {
    // SAFETY: the entry is copied at once.
    let Some(wanted) = (unsafe { VARIABLES.get(event.header.member.tree) }) else { return };
    event.search.wanted = *wanted;
    event.search.at = memory.get(Field::MmEnvStart);
    event.search.end = memory.get(Field::MmEnvEnd);
    event.search.is_midway = 0;
    // SAFETY: the callback has the signature that the helper expects, and the context outlives it.
    unsafe { bpf_loop(MAX_STEPS, step as *mut _, (&raw mut event).cast(), 0) };
}
