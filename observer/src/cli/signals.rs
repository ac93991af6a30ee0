//! Leaves signals to the command while `run` waits for it.

use std::{
    os::unix::process::ExitStatusExt,
    process::{Child, ExitStatus},
};

use anyhow::Result;
use nix::{
    libc,
    sys::{
        signal::{self, SigHandler, SigSet, SigmaskHow, Signal},
        signalfd::{SfdFlags, SignalFd},
        wait::{Id, WaitPidFlag, WaitStatus, waitid},
    },
    unistd::{self, Pid},
};

const RELAYED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

pub struct Signals {
    queue: SignalFd,
    original_mask: SigSet,
    original_child_handler: SigHandler,
}

#[expect(unsafe_code, reason = "sets how the kernel delivers a signal")]
fn set_handler(signal: Signal, handler: SigHandler) -> nix::Result<SigHandler> {
    // SAFETY: this process installs no handler functions, so it is only ever "default" or "ignore".
    unsafe { signal::signal(signal, handler) }
}

/// A shell stops its script only if the interrupted command died of the interrupt.
pub fn share_fate(status: ExitStatus) {
    if status.signal() == Some(libc::SIGINT) && signal::raise(Signal::SIGINT).is_ok() {
        SigSet::from(Signal::SIGINT).thread_unblock().ok();
    }
}

impl Signals {
    /// Blocks them, which unlike a handler keeps what `nohup` or a shell chose to ignore.
    pub fn take_over() -> Result<Self> {
        let taken: SigSet = RELAYED.into_iter().chain([Signal::SIGCHLD]).collect();
        Ok(Self {
            original_mask: taken.thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            // Ignored, it would have the kernel discard the command's status.
            original_child_handler: set_handler(Signal::SIGCHLD, SigHandler::SigDfl)?,
            queue: SignalFd::with_flags(&taken, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
        })
    }

    /// For the child to call, so that it starts as it would have without the observer.
    pub fn restorer(&self) -> impl Fn() -> nix::Result<()> + use<> {
        let (mask, handler) = (self.original_mask, self.original_child_handler);
        move || set_handler(Signal::SIGCHLD, handler).and_then(|_| mask.thread_set_mask())
    }

    pub async fn relay_until_exit(&self, process: &mut Child) -> Result<ExitStatus> {
        let child = Pid::from_raw(process.id().cast_signed());
        let queue = crate::system::readiness::watch(&self.queue)?;
        loop {
            if let Some(status) = process.try_wait()? {
                return Ok(status);
            }
            // The shell waits on this process, so it must stop too for the prompt to come back.
            if let Ok(WaitStatus::Stopped(_, signal)) =
                waitid(Id::Pid(child), WaitPidFlag::WNOHANG | WaitPidFlag::WSTOPPED)
                && signal != Signal::SIGSTOP
            {
                signal::raise(signal)?;
            }
            queue.readable().await?.clear_ready();
            while let Some(received) = self.queue.read_signal()? {
                let signal = Signal::try_from(received.ssi_signo.cast_signed())?;
                // The terminal signals the whole group itself, except for a hang-up to its leader.
                let is_for_leader =
                    signal == Signal::SIGHUP && unistd::getsid(None)? == unistd::getpid();
                let has_it_already = (received.ssi_code == libc::SI_KERNEL && !is_for_leader)
                    || received.ssi_pid.cast_signed() == child.as_raw();
                if signal != Signal::SIGCHLD && !has_it_already {
                    signal::kill(child, signal).ok();
                }
            }
        }
    }
}
