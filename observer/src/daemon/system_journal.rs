//! Entries for systemd's journal, in its native protocol. Those of a system user are for administrators alone.

use std::{
    fmt::Display,
    os::unix::net::UnixDatagram,
    sync::mpsc::{self, SyncSender},
    thread,
    time::Duration,
};

use observer_core::{name::Escaped, record::Severity};

const SOCKET: &str = "/run/systemd/journal/socket";
const MAX_WAITING: usize = 16 * 1024;
/// An entry must fit in one datagram.
const MOST_OF_FIELD: usize = 8192;
/// For a journal that is being started again.
const TRIES: u32 = 50;
const PAUSE: Duration = Duration::from_millis(200);

pub struct Entry(String);

impl Entry {
    /// `kind` is a `type` of the tail's JSON.
    pub fn new(kind: &str, severity: Option<Severity>, message: impl Display) -> Self {
        let priority = severity.map_or(6, |severity| 5 - severity as u8);
        let entry = Self(format!("SYSLOG_IDENTIFIER=observer\nPRIORITY={priority}\n"));
        entry.field("MESSAGE", message).with("TYPE", kind).maybe("SEVERITY", severity)
    }

    /// An escaped value has no line break, so it cannot begin another field.
    fn field(mut self, name: &str, value: impl Display) -> Self {
        let value = Escaped(value.to_string()).to_string();
        self.0.extend([name, "=", &value[..value.floor_char_boundary(MOST_OF_FIELD)], "\n"]);
        self
    }

    pub fn with(self, name: &str, value: impl Display) -> Self {
        self.field(&format!("OBSERVER_{name}"), value)
    }

    pub fn maybe(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |entry, value| entry.with(name, value))
    }
}

/// A thread sends the entries, so that a slow journal delays no session.
pub struct SystemJournal(SyncSender<Entry>);

impl SystemJournal {
    /// `None` on a machine that has no journal.
    pub fn start() -> Option<Self> {
        let socket = UnixDatagram::unbound().ok().filter(|own| own.connect(SOCKET).is_ok())?;
        let (sender, entries) = mpsc::sync_channel(MAX_WAITING);
        let send = move || {
            for Entry(text) in entries {
                let is_sent = |_| {
                    socket
                        .send_to(text.as_bytes(), SOCKET)
                        .inspect_err(|_| thread::sleep(PAUSE))
                        .is_ok()
                };
                if !(0..TRIES).any(is_sent) {
                    log::warn!("the journal takes no entries; the store has them");
                }
            }
        };
        thread::Builder::new().name("journal".into()).spawn(send).ok()?;
        Some(Self(sender))
    }

    pub fn send(&self, entry: Entry) {
        if self.0.try_send(entry).is_err() {
            log::warn!(
                "the journal is {MAX_WAITING} entries behind, and one was left out; the store has it"
            );
        }
    }
}
