//! The one clock that approvals and effects share.

use std::time::Duration;

use nix::time::ClockId;
use observer_core::record::Time;

pub fn now() -> Time {
    let since_boot = ClockId::CLOCK_BOOTTIME.now().map(Duration::from).unwrap_or_default();
    since_boot.as_nanos().try_into().unwrap_or(Time::MAX)
}

pub fn wall_time(past: Time) -> jiff::Timestamp {
    let (wall, ago) = (jiff::Timestamp::now(), Duration::from_nanos(now().saturating_sub(past)));
    wall.saturating_sub(ago).unwrap_or(wall)
}

/// A time in the future, as a file may claim, is now.
pub fn of_wall_time(seconds: i64, nanoseconds: i64) -> Time {
    let then = i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds);
    let ago = (jiff::Timestamp::now().as_nanosecond() - then).max(0);
    now().saturating_sub(ago.try_into().unwrap_or(Time::MAX))
}
