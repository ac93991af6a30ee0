//! Runs the user's command for each finding, one at a time, without holding the tail up.

use std::{
    io::{self, Write},
    process::Stdio,
    sync::mpsc::{SyncSender, sync_channel},
    thread::{self, JoinHandle},
};

use crate::system::caller::Caller;

const MAX_WAITING: usize = 1024;

pub struct Hook {
    queue: SyncSender<Vec<u8>>,
    worker: JoinHandle<()>,
    pub left_out: u64,
}

impl Hook {
    /// The finding reaches the command on standard input only, so nothing in it is ever shell.
    pub fn start(command: String, caller: Caller, is_quiet: bool) -> Self {
        let (queue, findings) = sync_channel::<Vec<u8>>(MAX_WAITING);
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
            for result in findings.into_iter().map(run).filter(|_| !is_quiet) {
                match result {
                    Ok(status) if status.success() => {}
                    Ok(status) => log::warn!("the --on-finding command ended with {status}"),
                    Err(error) => log::warn!("cannot run the --on-finding command: {error}"),
                }
            }
        });
        Self { queue, worker, left_out: 0 }
    }

    pub fn send(&mut self, finding: Vec<u8>) {
        if self.queue.try_send(finding).is_err() {
            self.left_out += 1;
            log::warn!(
                "the --on-finding command is {MAX_WAITING} findings behind; one was left out"
            );
        }
    }

    pub fn finish(self) {
        drop(self.queue);
        self.worker.join().ok();
    }
}
