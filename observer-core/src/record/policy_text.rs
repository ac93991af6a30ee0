//! A policy as it is stored: the text of a policy file, whose keys are a promise to users.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(try_from = "Stored")]
pub struct PolicyText {
    /// All the entries in force, as `observer policy show` prints them.
    pub text: String,
    /// The ids of the user's entries, and whether each replaced a built-in one.
    pub changed: BTreeMap<String, bool>,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Stored {
    text: Option<String>,
    #[serde(default)]
    changed: BTreeMap<String, bool>,
    /// Format 1 has no text, but the same keys in JSON.
    #[serde(flatten)]
    tables: Map<String, Value>,
}

impl TryFrom<Stored> for PolicyText {
    type Error = toml::ser::Error;

    fn try_from(Stored { text, changed, tables }: Stored) -> Result<Self, Self::Error> {
        Ok(Self { text: text.map_or_else(|| toml::to_string(&tables), Ok)?, changed })
    }
}

impl PolicyText {
    /// Tells policies apart, in a few characters.
    pub fn digest(&self) -> String {
        blake3::hash(self.text.as_bytes()).to_hex()[..12].into()
    }
}
