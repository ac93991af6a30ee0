//! Reads what is new in the followed sessions, and delivers it as events.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use observer_core::verdict::Output;

use crate::{
    client::Client,
    store::{Listing, Selection},
    view::{
        reader::{Reader, Verdicts},
        report::Report,
        source::Source,
    },
};

/// A session that rolls over is stored as ended a moment before the next one appears.
const WAIT_FOR_SUCCESSOR: Duration = Duration::from_millis(500);

pub enum Event<'a> {
    /// `is_past`: it was recorded before the tail began.
    Output {
        report: &'a Report,
        output: &'a Output,
        is_past: bool,
    },
    /// All that the session has stored so far has been delivered.
    CaughtUp(&'a Report),
    /// The report is about to drop its least grave findings.
    Trimming(&'a Report),
    Ended(Box<Report>),
    /// A session that has ended goes on as this new one.
    Continued {
        earlier: &'a str,
        id: &'a str,
    },
    /// The daemon went away, or came back.
    Connection {
        is_up: bool,
    },
}

/// The one session that was asked for, or the latest of those that continue it.
struct Chosen {
    id: String,
    /// Until then, a successor may yet appear.
    awaited_until: Instant,
}

pub struct Follower {
    source: Source,
    /// How many calls each report keeps.
    most_calls: usize,
    chosen: Option<Chosen>,
    /// The open sessions, by their numbers.
    followed: BTreeMap<i64, Reader>,
    /// Sessions with a higher number than this are new.
    newest: i64,
    has_begun: bool,
    is_connected: bool,
    version: u64,
}

impl Follower {
    /// Follows one session from its start, or else every running and every new one.
    pub fn new(mut source: Source, session: Option<&str>, most_calls: usize) -> Result<Self> {
        let mut sessions = match session {
            Some(_) => vec![source.find(session)?],
            None => source.sessions(Selection::default())?,
        };
        let newest = sessions.last().map_or(0, |session| session.number);
        let chosen = session.and(sessions.first());
        let chosen = chosen.map(|own| Chosen { id: own.id.clone(), awaited_until: Instant::now() });
        sessions.retain(|session| session.is_running || chosen.is_some());
        let reader = |session: &Listing| (session.number, Reader::new(session, &Verdicts::AsFound));
        Ok(Self {
            source,
            most_calls,
            has_begun: chosen.is_some(),
            chosen,
            followed: sessions.iter().map(reader).collect(),
            newest,
            is_connected: true,
            version: u64::MAX,
        })
    }

    /// Whether the chosen session has ended, and none continues it.
    pub fn is_done(&self) -> bool {
        let is_over = |chosen: &Chosen| chosen.awaited_until <= Instant::now();
        self.followed.is_empty() && self.chosen.as_ref().is_some_and(is_over)
    }

    /// Returns the report of a session that has not ended.
    pub fn report(&self, id: &str) -> Option<&Report> {
        self.followed.values().map(|reader| &reader.report).find(|report| report.id == id)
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
        let sessions = self.source.sessions(selection)?;
        self.end_lost_sessions(&sessions, visit)?;
        for session in sessions {
            let is_past = !self.has_begun && session.number <= self.newest;
            self.newest = self.newest.max(session.number);
            if (self.followed.contains_key(&session.number) || self.admit(&session, visit)?)
                && let Err(error) = self.read_session(&session, is_past, visit)
            {
                // The store may have been replaced since it listed the session.
                let again = self.source.sessions(Selection::starting_with(&session.id))?;
                if again.iter().any(|own| own.number == session.number) {
                    return Err(error);
                }
            }
        }
        self.has_begun = true;
        Ok(())
    }

    /// A store that was replaced no longer lists them. One that goes on comes back with a new number.
    fn end_lost_sessions(
        &mut self,
        listed: &[Listing],
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let is_lost = |number: &i64, _: &mut Reader| listed.iter().all(|own| own.number != *number);
        for (_, mut reader) in self.followed.extract_if(.., is_lost) {
            reader.report.is_running = false;
            reader.conclude(&mut |report: &mut Report, output: &Output| {
                visit(Event::Output { report, output, is_past: false })
            })?;
            if let Some(chosen) = &mut self.chosen {
                chosen.awaited_until = Instant::now() + WAIT_FOR_SUCCESSOR;
            }
            visit(Event::Ended(Box::new(reader.report)))?;
        }
        Ok(())
    }

    /// Returns whether a new session is to be followed.
    fn admit(
        &mut self,
        session: &Listing,
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<bool> {
        let earlier = session.summary.continues.as_deref();
        match &mut self.chosen {
            Some(chosen) if session.id == chosen.id => return Ok(true),
            Some(chosen) if earlier != Some(&chosen.id) => return Ok(false),
            Some(chosen) => chosen.id.clone_from(&session.id),
            None => {}
        }
        if let Some(earlier) = earlier {
            visit(Event::Continued { earlier, id: &session.id })?;
        }
        Ok(true)
    }

    fn read_session(
        &mut self,
        session: &Listing,
        is_past: bool,
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let reader = self.followed.entry(session.number);
        let reader = reader.or_insert_with(|| Reader::new(session, &Verdicts::AsFound));
        let was_running = reader.report.is_running;
        let mut deliver = |report: &mut Report, output: &Output| {
            visit(Event::Output { report, output, is_past })?;
            if report.has_excess_findings() {
                visit(Event::Trimming(report))?;
            }
            report.trim(self.most_calls);
            Ok(())
        };
        reader.advance(&mut self.source, session, &mut deliver)?;
        // The next daemon will take up a session that its last one left.
        let may_resume = session.recorder.is_daemon && self.chosen.is_none();
        let has_ended = session.summary.finished || !(session.is_running || may_resume);
        if has_ended {
            reader.conclude(&mut deliver)?;
        } else if !session.is_running {
            reader.note_interruption(&mut deliver)?;
        }
        visit(Event::CaughtUp(&reader.report))?;
        if has_ended && let Some(reader) = self.followed.remove(&session.number) {
            let may_roll_over =
                was_running && session.summary.finished && session.summary.exit_status.is_none();
            if let Some(chosen) = self.chosen.as_mut().filter(|_| may_roll_over) {
                chosen.awaited_until = Instant::now() + WAIT_FOR_SUCCESSOR;
            }
            visit(Event::Ended(Box::new(reader.report)))?;
        }
        Ok(())
    }
}
