//! Leaves signals to the command while `run` waits for it.

use anyhow::Result;
use nix::{
    libc,
    sys::{
        signal::{self, SigSet, SigmaskHow, Signal},
        signalfd::{SfdFlags, SignalFd},
        wait::{WaitPidFlag, WaitStatus, waitpid},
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
    /// The mask that the command should start with.
    pub original_mask: SigSet,
}

impl Signals {
    /// Blocks them, which unlike a handler keeps what `nohup` or a shell chose to ignore.
    pub fn take_over() -> Result<Self> {
        let taken: SigSet = RELAYED.into_iter().chain([Signal::SIGCHLD]).collect();
        let original_mask = taken.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        Ok(Self {
            queue: SignalFd::with_flags(&taken, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            original_mask,
        })
    }

    /// Returns the child's status as a shell would give it.
    pub async fn relay_until_exit(&self, child: u32) -> Result<i32> {
        let child = Pid::from_raw(child.cast_signed());
        let queue = crate::readiness::watch(&self.queue)?;
        loop {
            match waitpid(child, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED))? {
                WaitStatus::Exited(_, status) => return Ok(status),
                WaitStatus::Signaled(_, signal, _) => return Ok(128 + signal as i32),
                // The shell waits on this process, so it must stop too for the prompt to come back.
                WaitStatus::Stopped(_, signal) if signal != Signal::SIGSTOP => {
                    signal::raise(signal)?;
                }
                _ => {}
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
