//! When a tail tells of a daemon that has gone, and when it asks for those that it missed.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;

use crate::{client::Client, store::Downtime, view::source::Source};

/// A restart is over sooner, and is then told once.
const WORTH_TELLING: Duration = Duration::from_secs(2);
const BETWEEN_QUESTIONS: Duration = Duration::from_secs(1);

pub fn await_daemon(mut tell: impl FnMut(Downtime) -> Result<()>) -> Result<Source> {
    let mut outage = Outage::default();
    outage.begin();
    loop {
        if let Ok(Some(daemon)) = Client::to_daemon() {
            return Ok(Source::Daemon(daemon));
        }
        outage.news().map(&mut tell).transpose()?;
        thread::sleep(BETWEEN_QUESTIONS / 4);
    }
}

#[derive(Default)]
pub(super) struct Outage {
    began: Option<(Instant, Timestamp)>,
    is_told: bool,
    asked: Option<Instant>,
}

impl Outage {
    /// Returns false if it had begun before.
    pub fn begin(&mut self) -> bool {
        let is_new = self.began.is_none();
        self.began.get_or_insert_with(|| (Instant::now(), Timestamp::now()));
        is_new
    }

    pub fn news(&mut self) -> Option<Downtime> {
        let (_, from) =
            self.began.filter(|(own, _)| !self.is_told && own.elapsed() > WORTH_TELLING)?;
        self.is_told = true;
        Some(Downtime { from, until: None })
    }

    pub fn is_time_to_ask(&mut self) -> bool {
        self.asked.take_if(|own| own.elapsed() > BETWEEN_QUESTIONS);
        self.asked.is_none() && self.asked.replace(Instant::now()).is_none()
    }
}
