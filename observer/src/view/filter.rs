//! The filters that the tail and the exports share.

use jiff::{Span, Timestamp, Zoned, civil::DateTime, tz::TimeZone};
use observer_core::{record::Severity, verdict::Judged};

const KINDS: [&str; 11] = [
    "exec", "write", "unlink", "rename", "create", "chmod", "chown", "connect", "read", "signal",
    "listen",
];

#[derive(Clone, Default, clap::Args)]
pub struct Filter {
    /// Only effects of this kind, and findings that have one
    #[arg(long, value_delimiter = ',', value_parser = KINDS)]
    kind: Vec<String>,
    /// Only what is at least this severe
    #[arg(long)]
    severity: Option<Severity>,
}

impl Filter {
    pub fn is_set(&self) -> bool {
        self.severity.is_some() || !self.kind.is_empty()
    }

    pub fn passes(&self, judged: &Judged) -> bool {
        judged.ruling.severity >= self.severity
            && (self.kind.is_empty()
                || self.kind.iter().any(|kind| kind == judged.effect.action.kind()))
    }

    pub fn flags(&self) -> impl Iterator<Item = String> {
        let kinds = (!self.kind.is_empty()).then(|| format!("--kind {}", self.kind.join(",")));
        kinds.into_iter().chain(self.severity.map(|severity| format!("--severity {severity}")))
    }
}

/// Reads the value of a `--since`.
pub fn moment(text: &str) -> Result<Timestamp, String> {
    let local = |time: DateTime| Ok(time.to_zoned(TimeZone::system())?.timestamp());
    (text.parse::<Timestamp>())
        .or_else(|_| text.parse().and_then(local))
        .or_else(|_| {
            text.parse::<Span>()
                .and_then(|age| Ok(Zoned::now().checked_sub(age.abs())?.timestamp()))
        })
        .or_else(|_| text.parse().and_then(|time| local(Zoned::now().date().to_datetime(time))))
        .map_err(|_: jiff::Error| {
            "write it like 2026-12-25T09:00Z, 2026-12-25, 09:00, 90m or 2d".into()
        })
}
