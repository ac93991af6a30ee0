//! Follows sessions as they are written. It pulls stored records and judges them itself, so no
//! reader, however slow, can hold the daemon up.

pub mod feed;
pub mod hook;
pub mod ui;

use std::{collections::BTreeMap, thread, time::Duration};

use anyhow::Result;
use observer_core::verdict::Output;

use crate::{
    client::Client,
    store::Selection,
    view::{replay::Replay, report::Report, source::Source},
};

pub enum Event<'a> {
    /// `is_past`: it was recorded before the tail began.
    Output {
        report: &'a Report,
        output: &'a Output,
        is_past: bool,
    },
    /// All that the session has stored so far has been delivered.
    CaughtUp(&'a Report),
    Ended(Box<Report>),
    /// The daemon went away, or came back.
    Connection {
        is_up: bool,
    },
}

pub struct Follower {
    source: Source,
    new_report: fn(&str) -> Report,
    /// By the sessions' numbers.
    followed: BTreeMap<i64, Replay>,
    /// Sessions after this one are new.
    newest: i64,
    has_begun: bool,
    is_connected: bool,
    version: u64,
}

impl Follower {
    /// Follows one session from its start, or else every running and every new one.
    pub fn new(
        mut source: Source,
        session: Option<&str>,
        new_report: fn(&str) -> Report,
    ) -> Result<Self> {
        let (sessions, newest) = if session.is_some() {
            (vec![source.find(session)?], i64::MAX)
        } else {
            let mut all = source.sessions(Selection::default())?;
            let newest = all.last().map_or(0, |session| session.number);
            all.retain(|session| session.is_running);
            (all, newest)
        };
        let followed = sessions
            .iter()
            .map(|session| (session.number, Replay::new(new_report(&session.id), None)))
            .collect();
        Ok(Self {
            source,
            new_report,
            followed,
            newest,
            has_begun: session.is_some(),
            is_connected: true,
            version: u64::MAX,
        })
    }

    /// Its one session has ended.
    pub fn is_done(&self) -> bool {
        self.newest == i64::MAX && self.followed.is_empty()
    }

    /// Of a session that has not ended.
    pub fn report(&self, id: &str) -> Option<&Report> {
        self.followed.values().map(|replay| &replay.report).find(|report| report.id == id)
    }

    /// Waits at most `longest` for news, and delivers it.
    pub fn poll(
        &mut self,
        longest: Duration,
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        match (self.read(longest, visit), &mut self.source) {
            (Err(_), Source::Daemon(client)) if client.is_broken => {
                if std::mem::take(&mut self.is_connected) {
                    visit(Event::Connection { is_up: false })?;
                }
                thread::sleep(longest.min(Duration::from_millis(100)));
                // A daemon that is starting may not have opened its socket to everyone yet.
                if let Ok(Some(new)) = Client::connect(&client.socket) {
                    (*client, self.version, self.is_connected) = (new, u64::MAX, true);
                    visit(Event::Connection { is_up: true })?;
                }
                Ok(())
            }
            (result, _) => result,
        }
    }

    fn read(
        &mut self,
        longest: Duration,
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        self.version = self.source.wait(self.version, longest)?;
        let selection = Selection {
            after: self.newest,
            also: self.followed.keys().copied().collect(),
            ..Selection::default()
        };
        for session in self.source.sessions(selection)? {
            let is_past = !self.has_begun && session.number <= self.newest;
            self.newest = self.newest.max(session.number);
            let replay = self
                .followed
                .entry(session.number)
                .or_insert_with(|| Replay::new((self.new_report)(&session.id), None));
            let mut deliver =
                |report: &Report, output: &Output| visit(Event::Output { report, output, is_past });
            replay.advance(&mut self.source, &session, &mut deliver)?;
            // The next daemon will take up a session that its last one left.
            let has_ended = session.summary.finished
                || !(session.is_running || (session.recorder.is_daemon && self.newest != i64::MAX));
            if has_ended {
                replay.conclude(&mut deliver)?;
            } else if !session.is_running {
                replay.note_interruption(&mut deliver)?;
            }
            visit(Event::CaughtUp(&replay.report))?;
            if has_ended && let Some(replay) = self.followed.remove(&session.number) {
                visit(Event::Ended(Box::new(replay.report)))?;
            }
        }
        self.has_begun = true;
        Ok(())
    }
}
