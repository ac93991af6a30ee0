//! Decides when the daemon reads the ring, and keeps its time.

use std::{convert::Infallible, future::pending, os::fd::OwnedFd, time::Duration};

use tokio::{
    io::unix::AsyncFd,
    task::yield_now,
    time::{Instant, MissedTickBehavior, interval, timeout, timeout_at},
};

use super::handle::Daemon;
use crate::system::{clock, readiness};

const TICK: Duration = Duration::from_millis(200);
/// Policy files are looked at every second.
const TICKS_A_LOOK: u32 = 5;
/// Lets events gather, since waking with cold caches costs as much as a hundred of them. The rest
/// grows with the length of the work: links in a path are best read at once, and only long work
/// would feel the wake-ups.
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_millis(40);
/// What comes after so long a silence is new work.
const PAUSE: Duration = Duration::from_millis(500);
/// Sessions often come in a row, and attaching just after a detach waits for the kernel, on a busy
/// machine for longer than a hook does.
const LINGER: Duration = Duration::from_secs(2);
/// The most events read before the socket gets its turn.
const TURN: usize = 2048;

pub async fn pump(daemon: Daemon) -> Infallible {
    let mut changes = daemon.sessions().store.changes.subscribe();
    loop {
        let rest_at = Instant::now() + LINGER;
        while daemon.sessions().open.is_empty() {
            // Its sender is the daemon's, and outlives this.
            if Instant::now() < rest_at {
                timeout_at(rest_at, changes.changed()).await.ok();
            } else {
                daemon.sessions().tracer.rest();
                mimalloc::collect(true);
                changes.changed().await.ok();
            }
        }
        tokio::select! {
            () = tick_while_open(&daemon) => {}
            _ = read_ring(&daemon) => {}
        }
    }
}

async fn tick_while_open(daemon: &Daemon) {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.reset();
    for count in (0..TICKS_A_LOOK).cycle().take_while(|_| !daemon.sessions().open.is_empty()) {
        ticks.tick().await;
        daemon.tick(clock::now());
        if count == TICKS_A_LOOK - 1 {
            daemon.look_for_edits();
            // The allocator gives back what has long been free only when it is asked to.
            mimalloc::collect(false);
        }
    }
}

/// Returns once many events wait. With no descriptor to spare, it never does.
async fn alarm(signal: Option<&AsyncFd<OwnedFd>>) {
    match signal {
        Some(signal) if let Ok(mut ready) = signal.readable().await => ready.clear_ready(),
        _ => pending().await,
    }
}

async fn read_ring(daemon: &Daemon) -> Infallible {
    let watch = |which: usize| readiness::watch(daemon.sessions().tracer.signals()?[which]).ok();
    let (mut work_began, many_wait) = (Instant::now(), watch(1));
    loop {
        let silence_began = Instant::now();
        // Watched only while it is silent, or the first event of each rest would end that rest.
        // With no descriptor to spare, it is read after each rest.
        if let Some(ring) = watch(0) {
            ring.readable().await.ok();
        }
        if silence_began.elapsed() > PAUSE {
            work_began = Instant::now();
        }
        // Even an empty first read is followed by a rest: the event may not be complete yet.
        let mut count = daemon.sessions().read(TURN).max(1);
        while count > 0 {
            if count == TURN {
                yield_now().await;
            } else {
                let rest = (work_began.elapsed() / 10).clamp(SHORTEST_REST, LONGEST_REST);
                timeout(rest, alarm(many_wait.as_ref())).await.ok();
            }
            count = daemon.sessions().read(TURN);
        }
    }
}
