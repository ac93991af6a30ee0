//! Reads what is new in the followed sessions, and delivers it as events.

use std::{
    cell::Cell,
    collections::BTreeMap,
    io, thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use observer_core::verdict::Output;

use super::{
    bookmark::{Position, Progress},
    outage::Outage,
};
use crate::{
    client::Client,
    store::{Downtime, Listing, Selection},
    view::{
        reader::{self, Reader, Verdicts},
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
    /// Once when it has begun, with no end, and once when it is over.
    Downtime(Downtime),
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
    /// The open sessions, by their numbers, and how many of their records came before the tail.
    followed: BTreeMap<i64, (Reader, i64)>,
    /// Its `open` is not kept up.
    seen: Position,
    outage: Outage,
    version: u64,
}

impl Follower {
    /// Follows one session from its start.
    pub fn of_session(mut source: Source, id: &str, most_calls: usize) -> Result<Self> {
        let session = source.find(Some(id))?;
        let chosen = Some(Chosen { id: session.id.clone(), awaited_until: Instant::now() });
        let seen = Position { newest: session.number, ..Position::default() };
        let followed = [(session.number, (Reader::new(&session, &Verdicts::AsFound), 0))].into();
        Ok(Self {
            source,
            most_calls,
            chosen,
            followed,
            seen,
            outage: Outage::default(),
            version: u64::MAX,
        })
    }

    /// Follows every running and every new session, from that position or else from now.
    pub fn of_all(mut source: Source, from: Option<&Position>, most_calls: usize) -> Result<Self> {
        let watched_since = from.map_or_else(Timestamp::now, |own| own.watched_since);
        let sessions = source.sessions(Selection::default())?;
        let past = |session: &Listing| match from {
            None => session.is_running.then_some(session.records),
            Some(from) => match from.open.get(&session.id) {
                Some(open) => Some(if open.number == session.number { open.records } else { 0 }),
                None => (session.number > from.newest || session.is_running).then_some(0),
            },
        };
        let followed = sessions.iter().filter_map(|own| {
            Some((own.number, (Reader::new(own, &Verdicts::AsFound), past(own)?)))
        });
        let seen = Position {
            newest: sessions.last().map_or(0, |own| own.number),

            open: BTreeMap::new(),
            watched_since,
        };
        Ok(Self {
            source,
            most_calls,
            chosen: None,
            followed: followed.collect(),
            seen,
            outage: Outage::default(),
            version: u64::MAX,
        })
    }

    /// All before it has been delivered.
    pub fn position(&self) -> Position {
        let open = self.followed.iter().map(|(&number, (reader, past))| {
            (
                reader.report.id.clone(),
                Progress { number, records: reader.report.records.max(*past), growing: Vec::new() },
            )
        });
        Position { open: open.collect(), ..self.seen.clone() }
    }

    /// Brings the states of an ended session's findings up to date.
    pub fn refresh(&mut self, report: &mut Report) -> Result<()> {
        let (session, verdicts) = (self.source.find(Some(&report.id))?, &Verdicts::AsFound);
        let outline = reader::outline(&mut self.source, &session, verdicts)?;
        let latest = outline.map_or_else(
            || reader::whole(&mut self.source, &session, verdicts, |_, _| Ok(())),
            Ok,
        )?;
        for (number, new) in latest.tally.findings {
            report
                .tally
                .findings
                .entry(number)
                .and_modify(|own| (own.closed, own.remedy) = (new.closed, new.remedy));
        }
        Ok(())
    }

    /// Whether the chosen session has ended, and none continues it.
    pub fn is_done(&self) -> bool {
        let is_over = |chosen: &Chosen| chosen.awaited_until <= Instant::now();
        self.followed.is_empty() && self.chosen.as_ref().is_some_and(is_over)
    }

    /// Returns the report of a session that has not ended.
    pub fn report(&self, id: &str) -> Option<&Report> {
        self.followed.values().map(|(reader, _)| &reader.report).find(|report| report.id == id)
    }

    /// Waits at most `longest` for news, and delivers it.
    pub fn poll(
        &mut self,
        longest: Duration,
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        match (self.read(longest, visit), &mut self.source) {
            (Err(_), Source::Daemon(client)) if client.is_broken => {
                if self.outage.begin() {
                    visit(Event::Connection { is_up: false })?;
                }
                thread::sleep(longest.min(Duration::from_millis(100)));
                // A daemon that is starting may not have opened its socket to everyone yet.
                if let Ok(Some(new)) = Client::connect(&client.socket) {
                    (*client, self.version, self.outage) = (new, u64::MAX, Outage::default());
                    visit(Event::Connection { is_up: true })?;
                }
                self.outage
                    .news()
                    .filter(|_| self.chosen.is_none())
                    .map_or(Ok(()), |own| visit(Event::Downtime(own)))
            }
            // Its recorder is putting a new store in the place of a damaged one.
            (Err(error), Source::Store(store))
                if !error.is::<io::Error>() && !store.is_in_place() =>
            {
                thread::sleep(longest.min(Duration::from_millis(100)));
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
        if self.chosen.is_none() && self.outage.is_time_to_ask() {
            for downtime in self.source.downtimes()? {
                if downtime.reaches(self.seen.watched_since) {
                    visit(Event::Downtime(downtime))?;
                    self.seen.watched_since = downtime.until.unwrap_or(downtime.from);
                }
            }
        }
        let selection = Selection {
            after: self.seen.newest,
            also: self.followed.keys().copied().collect(),
            ..Selection::default()
        };
        let sessions = self.source.sessions(selection)?;
        self.end_lost_sessions(&sessions, visit)?;
        for session in sessions {
            self.seen.newest = self.seen.newest.max(session.number);

            if (self.followed.contains_key(&session.number) || self.admit(&session, visit)?)
                && let Err(error) = self.read_session(&session, visit)
            {
                // The store may have been replaced since it listed the session.
                let again = self.source.sessions(Selection::starting_with(&session.id))?;
                if again.iter().any(|own| own.number == session.number) {
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// A store that was replaced no longer lists them. One that goes on comes back with a new number.
    fn end_lost_sessions(
        &mut self,
        listed: &[Listing],
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let is_lost = |number: &i64, _: &mut _| listed.iter().all(|own| own.number != *number);
        for (_, (mut reader, _)) in self.followed.extract_if(.., is_lost) {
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
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let followed = self.followed.entry(session.number);
        let (reader, past) =
            followed.or_insert_with(|| (Reader::new(session, &Verdicts::AsFound), 0));
        let (was_running, past) = (reader.report.is_running, Cell::new(*past));
        let mut deliver = |report: &mut Report, output: &Output| {
            visit(Event::Output { report, output, is_past: report.records <= past.get() })?;
            if report.has_excess_findings() {
                visit(Event::Trimming(report))?;
            }
            report.trim(self.most_calls);
            Ok(())
        };
        reader.advance(&mut self.source, session, &mut deliver)?;
        // An interruption has no record of its own, by which it could be past.
        past.set(-1);
        // The next daemon will take up a session that its last one left.
        let may_resume = session.recorder.is_daemon && self.chosen.is_none();
        let has_ended = session.summary.finished || !(session.is_running || may_resume);
        if has_ended {
            reader.conclude(&mut deliver)?;
        } else if !session.is_running {
            reader.note_interruption(&mut deliver)?;
        }
        visit(Event::CaughtUp(&reader.report))?;
        if has_ended && let Some((reader, _)) = self.followed.remove(&session.number) {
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
