//! Runs the user's command for each alert.

use std::{
    io::{self, Write},
    process::{ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use super::courier::{Courier, Failure};
use crate::system::caller::Caller;

/// A command that hangs must not keep every later alert from arriving.
const LONGEST_RUN: Duration = Duration::from_mins(2);
/// A day's worth. An alert that the command always fails on must not hold the cursor for ever.
const MOST_TRIES: u32 = 2880;
const POLL: Duration = Duration::from_millis(5);

/// The alert reaches the command on standard input only, so nothing in it is ever shell.
fn run(command: &str, caller: &Caller, alert: &[u8], is_quiet: bool) -> io::Result<ExitStatus> {
    let output = || if is_quiet { Stdio::null() } else { io::stderr().into() };
    let mut shell = caller.command("/bin/sh".as_ref(), || Ok(()));
    let mut child = shell
        .arg("-c")
        .arg(command)
        .stdin(Stdio::piped())
        .stdout(output())
        .stderr(output())
        .spawn()?;
    let (input, alert, began) = (child.stdin.take(), alert.to_vec(), Instant::now());
    // It need not read its input.
    thread::spawn(move || input.map(|mut input| input.write_all(&alert)));
    while child.try_wait()?.is_none() {
        if began.elapsed() > LONGEST_RUN {
            child.kill()?;
        }
        thread::sleep(POLL);
    }
    child.wait()
}

pub fn start(command: String, caller: Caller, is_quiet: bool) -> Courier {
    Courier::start("the --on-finding command", MOST_TRIES, move |alert| {
        let why = match run(&command, &caller, alert, is_quiet) {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => format!("the --on-finding command ended with {status}"),
            Err(error) => format!("cannot run the --on-finding command: {error}"),
        };
        Err(Failure::ForNow(why, None))
    })
}
