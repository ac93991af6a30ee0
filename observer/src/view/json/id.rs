//! Ids, formatted only as they are written.

use std::fmt;

use serde::{Serialize, Serializer, ser::SerializeSeq};

use crate::view::report::Report;

/// Such as `k3f9ab.e12`.
#[derive(Clone, Copy)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Id<'a>(&'a str, char, u64);

/// The ids of effects, written as they are needed: a finding can have millions.
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "Vec<String>", inline))]
pub struct EffectIds<'a>(pub &'a str, pub &'a [u64]);

impl<'a> Id<'a> {
    pub fn new(report: &'a Report, kind: char, number: impl Into<u64>) -> Self {
        Self(&report.id, kind, number.into())
    }
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}{}", self.0, self.1, self.2)
    }
}

impl Serialize for Id<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for EffectIds<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut ids = serializer.serialize_seq(Some(self.1.len()))?;
        self.1.iter().try_for_each(|number| ids.serialize_element(&Id(self.0, 'e', *number)))?;
        ids.end()
    }
}
