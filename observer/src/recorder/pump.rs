//! Decides when the recorder reads the ring, and keeps its time.

use std::{convert::Infallible, time::Duration};

use tokio::{
    task::yield_now,
    time::{Instant, MissedTickBehavior, interval, sleep},
};

use super::Shared;
use crate::readiness;

const TICK: Duration = Duration::from_millis(200);
/// Lets events gather, since waking with cold caches costs as much as a hundred of them. The rest
/// grows with the length of the work: links in a path are best read at once, and only long work
/// would feel the wake-ups.
const SHORTEST_REST: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_millis(40);
/// What comes after so long a silence is new work.
const PAUSE: Duration = Duration::from_millis(500);
/// The most events read before the socket gets its turn.
const TURN: usize = 2048;

pub async fn pump(recorder: Shared) -> Infallible {
    let mut changes = recorder.borrow().changes();
    loop {
        while recorder.borrow().sessions.is_empty() {
            recorder.borrow_mut().sensor.detach();
            // Its sender is the recorder's, and outlives this.
            changes.changed().await.ok();
        }
        tokio::select! {
            () = tick_while_open(&recorder) => {}
            _ = read_ring(&recorder) => {}
        }
    }
}

async fn tick_while_open(recorder: &Shared) {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.reset();
    while !recorder.borrow().sessions.is_empty() {
        ticks.tick().await;
        recorder.borrow_mut().tick();
    }
}

async fn read_ring(recorder: &Shared) -> Infallible {
    let mut work_began = Instant::now();
    loop {
        let silence_began = Instant::now();
        // Watched only while it is silent, or the first event of each rest would end that rest.
        let ring = readiness::watch(&recorder.borrow().sensor);
        // With no descriptor to spare, it is read after each rest.
        if let Ok(ring) = ring {
            ring.readable().await.ok();
        }
        if silence_began.elapsed() > PAUSE {
            work_began = Instant::now();
        }
        // Even an empty first read is followed by a rest: the event may not be complete yet.
        let mut count = recorder.borrow_mut().read(TURN).max(1);
        while count > 0 {
            if count == TURN {
                yield_now().await;
            } else {
                sleep((work_began.elapsed() / 10).clamp(SHORTEST_REST, LONGEST_REST)).await;
            }
            count = recorder.borrow_mut().read(TURN);
        }
    }
}
