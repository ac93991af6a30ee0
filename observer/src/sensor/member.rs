//! How a tracked process is described to the kernel side.

use observer_common::Member;

use observer_core::record::Mark;

/// A tree's number identifies a watched process tree while the sensor is loaded.
pub type Tree = u32;

/// A member travels as words, which aya knows to be plain data.
pub type MemberWords = [u64; size_of::<Member>() / 8];

pub fn kernel_mark(mark: Option<Mark>) -> observer_common::Mark {
    mark.map(|Mark { agent, thread, time }| observer_common::Mark { time, agent, thread })
        .unwrap_or_default()
}
