//! Runs the user's command for each finding, one at a time, without holding the tail up.

use std::{
    collections::VecDeque,
    io::{self, Write},
    process::Stdio,
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{Sender, channel},
    },
    thread::{self, JoinHandle},
};

use observer_core::record::Severity;

use crate::system::caller::Caller;

const MAX_WAITING: usize = 1024;

/// The findings that the command has yet to get, oldest first.
#[derive(Default)]
struct Queue(Mutex<VecDeque<(Severity, Vec<u8>)>>);

impl Queue {
    /// Returns false if the queue was full. It has then lost the newest of its least grave findings.
    fn push(&self, severity: Severity, finding: Vec<u8>) -> bool {
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.push_back((severity, finding));
        if waiting.len() <= MAX_WAITING {
            return true;
        }
        let least = (0..waiting.len()).rev().min_by_key(|index| waiting[*index].0);
        waiting.remove(least.unwrap_or(0));
        false
    }

    fn pop(&self) -> Option<Vec<u8>> {
        Some(self.0.lock().unwrap_or_else(PoisonError::into_inner).pop_front()?.1)
    }
}

pub struct Hook {
    queue: Arc<Queue>,
    /// Wakes the worker, once for each finding in the queue.
    bell: Sender<()>,
    worker: JoinHandle<()>,
    pub left_out: u64,
}

impl Hook {
    /// The finding reaches the command on standard input only, so nothing in it is ever shell.
    pub fn start(command: String, caller: Caller, is_quiet: bool) -> Self {
        let (queue, (bell, rings)) = (Arc::<Queue>::default(), channel());
        let waiting = queue.clone();
        let output = move || if is_quiet { Stdio::null() } else { io::stderr().into() };
        let run = move |finding: Vec<u8>| {
            let mut shell = caller.command("/bin/sh".as_ref(), || Ok(()));
            let mut child = shell
                .arg("-c")
                .arg(&command)
                .stdin(Stdio::piped())
                .stdout(output())
                .stderr(output())
                .spawn()?;
            // It need not read its input.
            child.stdin.take().map(|mut input| input.write_all(&finding));
            child.wait()
        };
        let worker = thread::spawn(move || {
            let findings = rings.into_iter().filter_map(|()| waiting.pop());
            for result in findings.map(run).filter(|_| !is_quiet) {
                match result {
                    Ok(status) if status.success() => {}
                    Ok(status) => log::warn!("the --on-finding command ended with {status}"),
                    Err(error) => log::warn!("cannot run the --on-finding command: {error}"),
                }
            }
        });
        Self { queue, bell, worker, left_out: 0 }
    }

    pub fn send(&mut self, severity: Severity, finding: Vec<u8>) {
        if self.queue.push(severity, finding) {
            self.bell.send(()).ok();
        } else {
            self.left_out += 1;
            log::warn!(
                "the --on-finding command is {MAX_WAITING} findings behind; the least grave was left out"
            );
        }
    }

    pub fn finish(self) {
        drop(self.bell);
        self.worker.join().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_loses_a_lesser_finding_for_a_graver_one() {
        let queue = Queue::default();
        assert!((0..MAX_WAITING).all(|_| queue.push(Severity::Medium, b"medium".into())));
        assert!(!queue.push(Severity::Critical, b"critical".into()));
        assert!(!queue.push(Severity::Low, b"low".into()));
        let left: Vec<_> = std::iter::from_fn(|| queue.pop()).collect();
        assert_eq!((left.len(), &*left[MAX_WAITING - 1]), (MAX_WAITING, &b"critical"[..]));
    }
}
