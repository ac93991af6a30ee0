//! Delivers alerts to one place, one at a time, and tries again until they arrive.

use std::{
    collections::BTreeMap,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use observer_core::{record::Severity, words::count};

const MAX_WAITING: usize = 1024;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// After any failure, so that a long queue does not hammer a place that is down.
const PAUSE: Duration = Duration::from_millis(100);
/// How long a tail that has nothing more to follow goes on trying.
const LAST_TRIES: Duration = Duration::from_secs(8);

pub enum Failure {
    /// With the wait that the other side asked for.
    ForNow(String, Option<Duration>),
    /// No other try can do better, with any alert.
    ForGood(String),
}

struct Parcel {
    severity: Severity,
    bytes: Arc<[u8]>,
    due: Instant,
    tries: u32,
}

#[derive(Default)]
struct Queue {
    /// By the order in which they were handed in. One stays here until it has arrived.
    parcels: BTreeMap<u64, Parcel>,
    /// Once the tail has ended, no try is put off past this.
    deadline: Option<Instant>,
    refusal: Option<String>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl Queue {
    /// Drops the newest of the least grave.
    fn make_room(&mut self) {
        let least = self.parcels.iter().rev().min_by_key(|(_, own)| own.severity);
        least.map(|(number, _)| *number).and_then(|number| self.parcels.remove(&number));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, queue: MutexGuard<'a, Queue>, longest: Duration) -> MutexGuard<'a, Queue> {
        self.changed.wait_timeout(queue, longest).unwrap_or_else(PoisonError::into_inner).0
    }

    /// The oldest that is due, so that one which always fails holds no other up.
    fn next(&self) -> Option<(u64, Arc<[u8]>)> {
        let mut queue = self.lock();
        loop {
            let now = Instant::now();
            if let Some((number, parcel)) = queue.parcels.iter().find(|(_, own)| {
                own.due <= now && (own.tries == 0 || queue.deadline.is_none_or(|end| now <= end))
            }) {
                return Some((*number, parcel.bytes.clone()));
            }
            let soonest = queue.parcels.values().map(|own| own.due).min();
            if queue.deadline.is_some_and(|end| soonest.is_none_or(|due| due.max(now) > end)) {
                return None;
            }
            queue = self.wait(queue, soonest.map_or(Duration::MAX, |due| due - now));
        }
    }

    fn work(&self, most_tries: u32, mut deliver: impl FnMut(&[u8]) -> Result<(), Failure>) {
        while let Some((number, bytes)) = self.next() {
            let (result, mut queue) = (deliver(&bytes), self.lock());
            self.changed.notify_all();
            match result {
                Ok(()) => drop(queue.parcels.remove(&number)),
                Err(Failure::ForGood(why)) => return queue.refusal = Some(why),
                Err(Failure::ForNow(why, asked)) => {
                    let Some(parcel) = queue.parcels.get_mut(&number) else { continue };
                    let wait = FIRST_WAIT
                        .saturating_mul(2_u32.saturating_pow(parcel.tries))
                        .min(LONGEST_WAIT);
                    let asked = asked.map(|own| own.min(10 * LONGEST_WAIT));
                    (parcel.due, parcel.tries) =
                        (Instant::now() + asked.unwrap_or(wait), parcel.tries.saturating_add(1));
                    if parcel.tries > most_tries {
                        log::warn!("{why}; giving up on that alert");
                        queue.parcels.remove(&number);
                    } else if parcel.tries.is_power_of_two() {
                        log::warn!("{why}; trying again");
                    }
                    drop(queue);
                    thread::sleep(asked.unwrap_or(PAUSE));
                }
            }
        }
    }
}

pub struct Courier {
    shared: Arc<Shared>,
    worker: Option<JoinHandle<()>>,
    /// Where it delivers, for messages.
    place: &'static str,
    pub left_out: u64,
}

impl Courier {
    pub(super) fn start(
        place: &'static str,
        most_tries: u32,
        deliver: impl FnMut(&[u8]) -> Result<(), Failure> + Send + 'static,
    ) -> Self {
        let shared = Arc::<Shared>::default();
        let own = shared.clone();
        Self {
            shared,
            worker: Some(thread::spawn(move || own.work(most_tries, deliver))),
            place,
            left_out: 0,
        }
    }

    /// With a full queue it waits if `must_arrive`, and else leaves out the least grave alert.
    pub(super) fn send(
        &mut self,
        number: u64,
        severity: Severity,
        bytes: Vec<u8>,
        must_arrive: bool,
    ) {
        let mut queue = self.shared.lock();
        while must_arrive && queue.parcels.len() >= MAX_WAITING && queue.refusal.is_none() {
            queue = self.shared.wait(queue, Duration::MAX);
        }
        queue.parcels.insert(
            number,
            Parcel { severity, bytes: bytes.into(), due: Instant::now(), tries: 0 },
        );
        if queue.parcels.len() > MAX_WAITING && !must_arrive {
            queue.make_room();
            self.left_out += 1;
            log::warn!(
                "{} is {MAX_WAITING} alerts behind; the least grave was left out. With --cursor, none is",
                self.place
            );
        }
        self.shared.changed.notify_all();
    }

    /// The number of the first alert that has not arrived.
    pub(super) fn first_waiting(&self) -> Result<Option<u64>> {
        let queue = self.shared.lock();
        if let Some(why) = &queue.refusal {
            bail!("{why}");
        }
        Ok(queue.parcels.keys().next().copied())
    }

    pub(super) fn finish(&mut self) {
        self.shared.lock().deadline = Some(Instant::now() + LAST_TRIES);
        self.shared.changed.notify_all();
        self.worker.take().map(JoinHandle::join);
        let left = self.shared.lock().parcels.len() as u64;
        if left > 0 {
            log::warn!("{} did not take {}", self.place, count(left, "alert"));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_full_queue_loses_a_lesser_alert_for_a_graver_one() {
        let (release, held) = channel::<()>();
        let mut courier = Courier::start("it", 9, move |_| held.recv().or(Ok(())));
        let last = MAX_WAITING as u64;
        (0..last).for_each(|number| courier.send(number, Severity::Medium, Vec::new(), false));
        courier.send(last, Severity::Critical, Vec::new(), false);
        courier.send(last + 1, Severity::Low, Vec::new(), false);
        let left: Vec<_> = courier.shared.lock().parcels.keys().copied().collect();
        assert_eq!((courier.left_out, left.len(), left.last()), (2, MAX_WAITING, Some(&last)));
        drop(release);
    }

    #[test]
    fn an_alert_that_fails_is_tried_again() {
        let ((sender, tries), mut has_failed) = (channel(), false);
        let mut courier = Courier::start("it", 9, move |bytes| {
            sender.send(bytes[0]).unwrap();
            if std::mem::replace(&mut has_failed, true) {
                Ok(())
            } else {
                Err(Failure::ForNow(String::new(), None))
            }
        });
        for number in 0..2 {
            courier.send(number.into(), Severity::High, vec![number], true);
        }
        courier.finish();
        let mut tries = Vec::from_iter(tries);
        tries.sort_unstable();
        assert_eq!((tries, courier.first_waiting().unwrap()), (vec![0, 0, 1], None));
    }
}
