//! The sessions on the screen, kept up to date from the follower's events.

use observer_core::{summary::Summary, verdict::Output};

use super::{
    key::{Item, Key},
    prompt::Prompt,
    session::Session,
};
use crate::view::{filter::Filter, report::Report, tail::follower::Event};

const MAX_ENDED: usize = 16;

pub struct Board {
    pub filter: Filter,
    pub starts_unfolded: bool,
    pub sessions: Vec<Session>,
    /// The latest session, call, finding or gap to appear.
    pub newest: Option<Key>,
    pub dropped_sessions: u64,
    /// The findings and gaps of the dropped sessions, which still count.
    dropped: Summary,
    pub missed_by_hook: u64,
    pub is_cut_off: bool,
    pub downtimes: u64,
    pub search: String,
    pub prompt: Option<Prompt>,
    /// What the latest deed said. It stands in place of the `why` until the next key.
    pub reply: Option<String>,
    pub has_changed: bool,
}

fn add(total: &mut Summary, part: &Summary) {
    total.gaps += part.gaps;
    total.unknown += part.unknown;
    for (severity, count) in &part.findings {
        *total.findings.entry(*severity).or_default() += count;
    }
}

impl Board {
    pub fn new(filter: Filter, starts_unfolded: bool) -> Self {
        Self {
            filter,
            starts_unfolded,
            sessions: Vec::new(),
            newest: None,
            dropped_sessions: 0,
            dropped: Summary::default(),
            missed_by_hook: 0,
            is_cut_off: false,
            downtimes: 0,
            search: String::new(),
            prompt: None,
            reply: None,
            has_changed: true,
        }
    }

    /// Adds up every session since the tail began, whatever is filtered out or was dropped.
    pub fn total(&self) -> Summary {
        let mut total = self.dropped.clone();
        self.sessions.iter().for_each(|session| add(&mut total, &session.state.0));
        total
    }

    pub fn take(&mut self, event: Event) {
        match event {
            Event::Output { report, output, .. } => self.output(report, output),
            Event::CaughtUp(report) => {
                let state = (report.tally.summary.clone(), report.is_running, report.records);
                if std::mem::replace(&mut self.session(&report.id).state, state.clone()) == state {
                    return;
                }
            }
            Event::Ended(report) => {
                let session = self.session(&report.id);
                session.ended = Some(report);
                self.drop_least_grave();
            }
            Event::Trimming(_) | Event::Continued { .. } => {}
            Event::Downtime(downtime) => self.downtimes += u64::from(downtime.until.is_some()),
            Event::Connection { is_up } => self.is_cut_off = !is_up,
        }
        self.has_changed = true;
    }

    pub fn toggle(&mut self, key: &Key) {
        if let Item::Group(owner) = key.item {
            self.session(&key.session).groups.entry(owner).or_default().is_toggled ^= true;
        }
    }

    pub fn session(&mut self, id: &str) -> &mut Session {
        let index = self.sessions.iter().position(|session| *session.id == *id);
        let index = index.unwrap_or_else(|| {
            self.newest = Some(Key { session: id.into(), item: Item::Session });
            self.sessions.push(Session::new(id));
            self.sessions.len() - 1
        });
        &mut self.sessions[index]
    }

    fn output(&mut self, report: &Report, output: &Output) {
        let passes = matches!(output, Output::Effect(judged) if self.filter.passes(judged));
        let session = self.session(&report.id);
        let item = match output {
            Output::Call(call, _) => {
                session.trim(report);
                Some(Item::Group(Some(call.number)))
            }
            Output::Effect(judged) => {
                let is_new = session.add(report, judged, passes);
                judged.finding.filter(|_| is_new).map(Item::Finding)
            }
            Output::Answer(..)
            | Output::Exit { .. }
            | Output::Mode(_)
            | Output::Screening(..)
            | Output::Policy(_)
            | Output::Finding(_)
            | Output::Growth(_) => None,
            Output::Gap(_) => report.tally.gaps.len().checked_sub(1).map(Item::Gap),
        };
        if let Some(item) = item {
            self.newest = Some(Key { session: session.id.clone(), item });
        }
    }

    /// Of those with equal findings, the oldest session goes.
    fn drop_least_grave(&mut self) {
        let ended = self.sessions.iter().enumerate().filter(|(_, session)| session.ended.is_some());
        if ended.clone().count() > MAX_ENDED
            && let Some((index, _)) =
                ended.min_by_key(|(_, own)| own.state.0.findings.keys().last())
        {
            add(&mut self.dropped, &self.sessions.remove(index).state.0);
            self.dropped_sessions += 1;
        }
    }
}
