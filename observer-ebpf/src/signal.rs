//! Signals, for both sensors. Every way to send one passes this tracepoint.

use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use observer_common::{EventKind, flag, kernel::Field};

use crate::{
    event::Event,
    kernel::Object,
    path::{self, MainPath},
    slot::{Claimed, claim},
    tree::{self, MEMBERS},
};

claim!(Signal);

// These four neither end nor stop a process.
const SIGCHLD: u32 = 17;
const SIGCONT: u32 = 18;
const SIGURG: u32 = 23;
const SIGWINCH: u32 = 28;

const SI_USER: i32 = 0;
const SI_QUEUE: i32 = -1;
const SI_TKILL: i32 = -6;
const SEND_SIG_PRIV: u64 = 1;
const TRACE_SIGNAL_IGNORED: u32 = 1;

/// The kernel sends signals of its own, as for a timer, whichever process is running. One that
/// comes with no details, as through `cgroup.kill`, reads as `SI_USER`.
#[inline(always)]
fn is_from_process(details: Object) -> bool {
    details.0 != SEND_SIG_PRIV
        && matches!(details.get(Field::SignalCode), SI_USER | SI_QUEUE | SI_TKILL)
}

#[btf_tracepoint(function = "signal_generate")]
fn signal_generate(context: BtfTracePointContext) -> i32 {
    let signal = context.arg::<u32>(0);
    if matches!(signal, SIGCHLD | SIGCONT | SIGURG | SIGWINCH)
        || context.arg::<u32>(4) == TRACE_SIGNAL_IGNORED
    {
        return 0;
    }
    let Some((pid, member)) = tree::reported() else { return 0 };
    let target = Object(context.arg(2));
    let target_pid = tree::process_id(target);
    // SAFETY: the entry is read at once.
    let is_ours = unsafe { MEMBERS.get(target_pid) }.is_some_and(|own| own.tree == member.tree);
    // A process leaves its tree once it has no live thread, so that is asked second.
    if is_ours
        || target.follow(Field::TaskSignal).get::<u32>(Field::SignalLive) == 0
        || !is_from_process(Object(context.arg(1)))
    {
        return 0;
    }
    let Some(event) = Event::begin(Claimed::Signal, EventKind::Signal, pid, member) else {
        return 0;
    };
    (event.header.began, event.header.detail) = (target_pid.into(), signal);
    let program = target.follow(Field::TaskMm).follow(Field::MmProgram);
    if program == Object(0) {
        event.header.flags = flag::OPENED | flag::PARTIAL;
    } else {
        event.header.flags = flag::OPENED;
        path::push_walk::<MainPath>(event, program.at(Field::FilePath));
    }
    event.send();
    0
}
