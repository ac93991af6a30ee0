//! OpenTelemetry's attributes, which spans and logs share, and its log records.

use std::borrow::Cow;

use bstr::ByteSlice;
use jiff::Timestamp;
use observer_core::{
    finding::Finding,
    name::Name,
    record::{Gap, Severity},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{report::Report, words};
use crate::store::Downtime;

#[derive(Serialize)]
struct Attribute<'a> {
    key: &'static str,
    value: AnyValue<'a>,
}

#[derive(Serialize)]
enum AnyValue<'a> {
    #[serde(rename = "stringValue")]
    Text(Cow<'a, str>),
    #[serde(rename = "boolValue")]
    Flag(bool),
    /// 64-bit numbers travel as text.
    #[serde(rename = "intValue")]
    Number(String),
}

#[derive(Default, Serialize)]
pub struct Attributes<'a>(Vec<Attribute<'a>>);

impl<'a> Attributes<'a> {
    fn with(mut self, key: &'static str, value: Option<AnyValue<'a>>) -> Self {
        self.0.extend(value.map(|value| Attribute { key, value }));
        self
    }

    pub fn text(self, key: &'static str, value: impl ToString) -> Self {
        self.maybe(key, Some(value))
    }

    pub fn maybe(self, key: &'static str, value: Option<impl ToString>) -> Self {
        self.with(key, value.map(|value| AnyValue::Text(value.to_string().into())))
    }

    pub fn name(self, key: &'static str, value: Option<&'a Name>) -> Self {
        self.with(key, value.map(|name| AnyValue::Text(name.to_str_lossy())))
    }

    pub fn number(self, key: &'static str, value: impl Into<u64>) -> Self {
        self.with(key, Some(AnyValue::Number(value.into().to_string())))
    }

    pub fn flag(self, key: &'static str, is_set: bool) -> Self {
        self.with(key, is_set.then_some(AnyValue::Flag(true)))
    }
}

pub fn scope() -> Value {
    json!({"name": "observer", "version": env!("CARGO_PKG_VERSION")})
}

pub fn finding(report: &Report, finding: &Finding) -> Attributes<'static> {
    Attributes::default()
        .text("observer.finding.id", report.id_of('f', finding.number))
        .text("observer.finding.summary", finding.sentence(&report.id))
        .number("observer.finding.count", finding.count)
        .text("observer.finding.state", finding.state())
        .maybe("observer.finding.triage", words::standing(finding, words::utc_second))
        .text("observer.reason", finding.reason)
        .maybe("observer.stake", finding.lead.stake)
        .text("observer.severity", finding.severity)
        .maybe("observer.finding.version", finding.raised_by.as_ref().map(|by| &by.version))
        .maybe("observer.finding.policy", finding.raised_by.as_ref().map(|by| &by.policy))
}

pub fn gap(gap: &Gap) -> Attributes<'static> {
    Attributes::default()
        .text("observer.gap.cause", gap.cause)
        .text("observer.gap.detail", words::gap_line(gap))
}

pub fn downtime(downtime: Downtime) -> Attributes<'static> {
    Attributes::default()
        .text("observer.downtime.from", downtime.from)
        .maybe("observer.downtime.until", downtime.until)
}

pub struct Log<'a> {
    pub name: &'static str,
    pub time: Timestamp,
    pub severity: Severity,
    pub body: String,
    pub attributes: Attributes<'a>,
}

impl Log<'_> {
    /// An `ExportLogsServiceRequest` with this one record.
    pub fn into_request(self, host: &str) -> Value {
        // INFO2, WARN, ERROR and ERROR4. FATAL would say that the sender has crashed.
        let number = match self.severity {
            Severity::Low => 10,
            Severity::Medium => 13,
            Severity::High => 17,
            Severity::Critical => 20,
        };
        let record = json!({
            "timeUnixNano": self.time.as_nanosecond().to_string(),
            "observedTimeUnixNano": Timestamp::now().as_nanosecond().to_string(),
            "severityNumber": number, "severityText": self.severity, "eventName": self.name,
            "body": {"stringValue": self.body}, "attributes": self.attributes,
        });
        let resource =
            Attributes::default().text("service.name", "observer").text("host.name", host);
        json!({"resourceLogs": [{"resource": {"attributes": resource}, "scopeLogs": [{"scope": scope(), "logRecords": [record]}]}]})
    }
}
