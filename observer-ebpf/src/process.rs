//! Fork, exec and exit.

use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use aya_log_ebpf::warn;
use observer_common::{EventKind, MAX_ARGV, Mark, Part, flag, kernel::Field, role};

use crate::{
    environment,
    event::{self, Event},
    kernel::{Object, Typed},
    loss,
    path::{self, MainPath, OtherPath},
    tree::{self, MEMBERS},
    watch,
};

const S_ISUID: u16 = 0o4000;

#[btf_tracepoint(function = "sched_process_fork")]
fn sched_process_fork(context: BtfTracePointContext) -> i32 {
    let Some((parent_pid, parent)) = tree::current() else { return 0 };
    let child = Typed(context.arg(1));
    let is_thread = child.get::<u32>(Field::TaskPid) != child.get(Field::TaskTgid);
    if is_thread {
        return 0;
    }
    watch::inherit(child);
    let mut header = event::header(EventKind::Fork, tree::process_id(child.untyped()), parent);
    header.detail = parent_pid;
    header.member.start = child.get(Field::TaskStart);
    header.member.image = 0;
    header.member.role = 0;
    if parent.role & role::MARKS != 0 {
        header.member.mark = Mark { time: header.time, agent: parent_pid, thread: header.thread };
        header.member.role = role::NEWBORN;
    }
    if MEMBERS.insert(header.pid, header.member, 0).is_err() {
        warn!(&context, "no room to track process {}", header.pid);
        loss::count(parent.tree, |losses| &mut losses.untracked);
    } else {
        event::send_bare(&header);
    }
    0
}

#[btf_tracepoint(function = "sched_process_exit")]
fn sched_process_exit(_context: BtfTracePointContext) -> i32 {
    let Some((pid, member)) = tree::current() else { return 0 };
    let threads_left: u32 = Object::current_task().follow(Field::TaskSignal).get(Field::SignalLive);
    if threads_left != 0 {
        return 0;
    }
    let header = event::header(EventKind::Exit, pid, member);
    // Several threads may see none left; the one that removes the entry reports.
    if MEMBERS.remove(pid).is_ok() {
        event::send_bare(&header);
    }
    0
}

#[btf_tracepoint(function = "sched_process_exec")]
fn sched_process_exec(context: BtfTracePointContext) -> i32 {
    tree::admit();
    let Some((pid, member)) = tree::reported() else { return 0 };
    member.image = member.image.wrapping_add(1);
    let Some(event) = Event::begin_exec(pid, member) else {
        return 0;
    };
    let (task, binprm) = (Object::current_task(), Object(context.arg(2)));
    let file = binprm.follow(Field::BinprmFile);
    event.header.flags = flag::OPENED | exec_flags(task, binprm, file);
    path::push_walk::<MainPath>(event, file.at(Field::FilePath));
    let memory = task.follow(Field::TaskMm);
    if member.role & role::NEWBORN != 0 {
        environment::push_variable(event, memory);
        if event.header.lengths[Part::Text as usize] != 0 || member.image > 1 {
            member.role &= !role::NEWBORN;
        }
    }
    path::push_walk::<OtherPath>(event, task.follow(Field::TaskFs).at(Field::FsPwd));
    event.push_kernel_string(Part::OtherText, binprm.get(Field::BinprmFilename));

    let argv: u64 = memory.get(Field::MmArgStart);
    let length = memory.get::<u64>(Field::MmArgEnd) - argv;
    event.header.detail = length as u32;
    if !event.push_user_bytes::<MAX_ARGV>(Part::Data, argv, length) {
        event.header.flags |= flag::NO_ARGV;
    }
    event.send_exec();
    0
}

#[inline(always)]
fn exec_flags(task: Object, binprm: Object, file: Object) -> u32 {
    let (inode, credentials) = (file.follow(Field::FileInode), task.follow(Field::TaskCred));
    let mut flags = 0;
    if binprm.follow(Field::BinprmInterp) != binprm.follow(Field::BinprmFilename) {
        flags |= flag::SCRIPT;
    }
    if inode.get::<u32>(Field::InodeLinks) == 0 {
        flags |= flag::NAMELESS;
    }
    if inode.get::<u16>(Field::InodeMode) & S_ISUID != 0
        && credentials.get::<u32>(Field::CredEuid) != credentials.get(Field::CredUid)
    {
        flags |= flag::SETUID;
    }
    flags
}
