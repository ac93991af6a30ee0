//! Chooses the sessions that pruning removes.

use std::collections::{BTreeMap, VecDeque};

use hashbrown::HashSet;
use jiff::{SignedDuration, Timestamp};

#[derive(Clone, Copy, clap::Args)]
pub struct Retention {
    /// Remove sessions that have been over for longer than this
    #[arg(long, value_name = "DAYS", default_value_t = 30)]
    keep_days: u32,
    /// Remove sessions until those that have ended, and kept copies, take no more than this
    #[arg(long, value_name = "MIB", default_value_t = Self::DEFAULT_MIB)]
    keep_mib: u32,
    /// What kept copies take of that.
    #[arg(skip)]
    kept: u64,
}

/// A session that has ended. One that runs cannot be removed, so its size costs no other its place.
pub struct Candidate {
    pub number: i64,
    pub user: u32,
    pub ended: Timestamp,
    pub bytes: i64,
    /// It has an open finding that is high or critical.
    pub is_evidence: bool,
}

impl Retention {
    pub const DEFAULT_MIB: u32 = 1024;

    /// In bytes.
    pub fn limit(self) -> u64 {
        u64::from(self.keep_mib) << 20
    }

    pub(super) fn without(self, kept: u64) -> Self {
        Self { kept, ..self }
    }

    /// What is left for the records.
    pub(super) fn bytes(self) -> i64 {
        self.limit().saturating_sub(self.kept).cast_signed()
    }

    /// Returns the numbers of those that must go.
    pub(super) fn choose(self, mut sessions: Vec<Candidate>, now: Timestamp) -> Vec<i64> {
        let longest = SignedDuration::from_hours(24 * i64::from(self.keep_days));
        sessions.sort_by_key(|session| session.ended);
        let expired = sessions.partition_point(|own| now.duration_since(own.ended) > longest);
        let (expired, rest) = sessions.split_at(expired);
        expired.iter().chain(over_size(rest, self.bytes())).map(|own| own.number).collect()
    }
}

/// `sessions` are oldest first.
fn over_size(sessions: &[Candidate], limit: i64) -> Vec<&Candidate> {
    let mut taken = BTreeMap::<u32, i64>::new();
    for session in sessions {
        *taken.entry(session.user).or_default() += session.bytes;
    }
    let (mut room, mut chosen) = (limit - taken.values().sum::<i64>(), Vec::new());
    for is_evidence in [false, true] {
        let mut queues = BTreeMap::<u32, VecDeque<_>>::new();
        for session in sessions.iter().filter(|session| session.is_evidence == is_evidence) {
            queues.entry(session.user).or_default().push_back(session);
        }
        // From whoever takes the most, so that one user's bulk cannot push out another's sessions.
        while room < 0
            && let Some((user, queue)) = (queues.iter_mut())
                .filter(|(_, queue)| !queue.is_empty())
                .max_by_key(|(user, _)| taken.get(*user).copied())
            && let Some(session) = queue.pop_front()
        {
            taken.entry(*user).and_modify(|bytes| *bytes -= session.bytes);
            room += session.bytes;
            chosen.push(session);
        }
    }
    // A large session may have made room for those that were chosen before it.
    let mut lost_evidence = HashSet::new();
    chosen.reverse();
    chosen.retain(|session| {
        let may_stay = session.is_evidence || !lost_evidence.contains(&session.user);
        let stays = may_stay && session.bytes <= room;
        if stays {
            room -= session.bytes;
        } else if session.is_evidence {
            lost_evidence.insert(session.user);
        }
        !stays
    });
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each session is its user, its size in KiB, and whether it is evidence. They end a day apart.
    fn removed(keep_days: u32, sessions: &[(u32, i64, bool)]) -> Vec<i64> {
        let day = |number| Timestamp::from_second(number * 86_400).unwrap();
        let sessions = (0..).zip(sessions).map(|(number, &(user, kib, is_evidence))| Candidate {
            number,
            user,
            ended: day(number),
            bytes: kib << 10,
            is_evidence,
        });
        let mut removed =
            Retention { keep_days, keep_mib: 1, kept: 0 }.choose(sessions.collect(), day(10));
        removed.sort_unstable();
        removed
    }

    #[test]
    fn the_oldest_go_first_and_evidence_last() {
        assert_eq!(removed(30, &[(1, 400, false), (1, 400, false), (1, 400, false)]), [0]);
        assert_eq!(removed(30, &[(1, 400, true), (1, 400, false), (1, 400, false)]), [1]);
        assert_eq!(removed(30, &[(1, 400, true), (1, 400, true), (2, 400, false)]), [2]);
        assert_eq!(removed(30, &[(1, 600, true), (1, 600, true), (1, 1, false)]), [0, 2]);
    }

    #[test]
    fn age_spares_nothing() {
        assert_eq!(removed(9, &[(1, 1, true), (1, 1, false)]), [0]);
    }

    #[test]
    fn nothing_is_spent_on_bulk_that_cannot_stay() {
        assert_eq!(removed(30, &[(1, 10, false), (1, 10, true), (1, 4000, false)]), [2]);
        assert_eq!(removed(30, &[(1, 10, true), (2, 10, false), (1, 4000, true)]), [2]);
    }

    #[test]
    fn the_user_who_takes_the_most_pays() {
        assert_eq!(removed(30, &[(1, 400, false), (2, 400, false), (2, 400, false)]), [1]);
    }
}
