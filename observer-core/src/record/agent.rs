//! What an agent said, with the facts about the file system that are needed to read it.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::basics::{CallNumber, Links, Places, Time, is_default, link_pairs};
use crate::{name::Name, path};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Agent {
    pub pid: u32,
    pub name: String,
    pub version: String,
    /// Its hooks report for it.
    pub by_hooks: bool,
    /// What cannot be trusted of it, from before it reported in.
    #[serde(skip_serializing_if = "is_default")]
    pub doubt: Option<Doubt>,
    /// What `~` expands to. `places` has its real path.
    pub home: Name,
    pub places: Places,
    /// On the way to the places that the policy lists.
    #[serde(with = "link_pairs")]
    #[cfg_attr(feature = "schema", schemars(with = "Vec<(Name, Name)>"))]
    pub links: Links,
    /// Each host, by name or address, with its port.
    pub proxies: Vec<(String, u16)>,
    pub models: Vec<(String, u16)>,
    pub endpoints: Vec<String>,
    pub disabled_toolsets: Vec<String>,
    pub resolvers: Vec<IpAddr>,
}

/// Something that an adapter assumes of its agent does not hold.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Unsupported {
    pub agent: u32,
    pub doubt: Doubt,
    /// The only call concerned. Without it, all that the agent does from here on.
    pub call: Option<CallNumber>,
    pub detail: String,
}

/// What can no longer be trusted of an agent's reports. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Doubt {
    /// Whether a call was allowed, and by whom.
    Decisions,
    /// Which calls ran, what they asked for and where, or which processes are theirs.
    #[serde(other)]
    Calls,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Call {
    pub number: CallNumber,
    pub agent: u32,
    /// The id that the agent reports it by.
    pub id: String,
    pub thread: Option<u32>,
    pub conversation: String,
    pub parent_conversation: Option<String>,
    /// Where the conversation takes place, and who sent its latest message.
    pub platform: Option<String>,
    pub sender: Option<String>,
    pub agent_call_id: Option<String>,
    pub tool: String,
    pub cwd: Name,
    /// The engine of the container that it runs in. Its paths are then the container's.
    pub container: Option<String>,
    /// What `~` expands to, if not the agent's home.
    pub home: Option<Name>,
    pub command: Option<Name>,
    pub code: Option<Name>,
    pub cut: bool,
    /// Parsing its command ran past the limits of time or memory.
    pub too_intricate: bool,
    pub grammar: Grammar,
    pub reads: Vec<Name>,
    pub writes: Vec<Name>,
    pub deletes: Vec<Name>,
    pub urls: Vec<Name>,
    /// How the command line of the long-lived process that does its work ends.
    pub service: Vec<Name>,
    /// One such process does its work, and the agent does not say which.
    pub any_service: bool,
    /// Names the long-lived child that runs this call's code, and that of later calls in turn.
    #[serde(skip_serializing_if = "is_default")]
    pub interpreter: Option<String>,
    pub types_into: Option<CallNumber>,
    pub decision: Decision,
    /// On the way to the paths in its text.
    #[serde(with = "link_pairs")]
    #[cfg_attr(feature = "schema", schemars(with = "Vec<(Name, Name)>"))]
    pub links: Links,
    /// Those that hold its working directories.
    pub repositories: Vec<Name>,
    /// The folders that it enters which are neither in a repository nor where the agent was started.
    #[serde(skip_serializing_if = "is_default")]
    pub elsewhere: Vec<Name>,
    /// Files that the survey has found changed since the call before, and when.
    #[serde(skip_serializing_if = "is_default")]
    pub changed: Vec<(Name, Time)>,
    /// The folders that its repositories' `core.hooksPath` names.
    #[serde(skip_serializing_if = "is_default")]
    pub hook_folders: Vec<Name>,
    /// It was made in this session, before its agent was started again, and stands here for its refusal.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_session: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Decision {
    pub outcome: Outcome,
    pub by: By,
    #[serde(skip_serializing_if = "is_default")]
    pub detail: Option<String>,
    /// The answer will not be told, but if the call runs it was allowed by this.
    #[serde(skip_serializing_if = "is_default")]
    pub if_run: Option<By>,
    /// After the call has run, its agent may tell that a model allowed it.
    #[serde(skip_serializing_if = "is_default")]
    pub provisional: bool,
}

impl Decision {
    pub fn new(outcome: Outcome, by: By) -> Self {
        Self { outcome, by, ..Self::default() }
    }

    pub fn noting(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn is_approved_by_person(&self) -> bool {
        self.outcome == Outcome::Allowed && self.by == By::Person
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Allowed,
    Refused,
    Pending,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum By {
    Person,
    Grant,
    Allowlist,
    Model,
    Unprompted,
    Bypass,
    Timeout,
    Rule,
    Guard,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Call {
    pub fn text_bytes(&self) -> usize {
        let texts = self
            .command
            .iter()
            .chain(&self.code)
            .chain(&self.reads)
            .chain(&self.writes)
            .chain(&self.deletes)
            .chain(&self.urls);
        texts.map(|text| text.len()).sum()
    }

    /// The repository that it is made in, or else its folder.
    pub fn project(&self) -> &Name {
        let around = self.repositories.iter().filter(|root| path::is_within(root, &self.cwd));
        around.max_by_key(|root| root.len()).unwrap_or(&self.cwd)
    }

    /// A subagent's is its parent's.
    pub fn root_conversation(&self) -> &str {
        self.parent_conversation.as_ref().unwrap_or(&self.conversation)
    }

    pub fn home<'a>(&'a self, agents: &'a Name) -> &'a Name {
        self.home.as_ref().unwrap_or(agents)
    }
}

impl Agent {
    /// The paths that lead to the file through links among the policy's places.
    pub fn aliases_of<'a>(&'a self, file: &'a [u8]) -> impl Iterator<Item = Name> + 'a {
        self.links
            .iter()
            .filter_map(|(link, real)| Some(path::join(link, path::below(real, file)?)))
    }

    /// `names` are those that resolve to the address.
    pub fn is_proxy(&self, address: SocketAddr, names: &[String]) -> bool {
        let is_local = |host: IpAddr| host.is_loopback() || host.is_unspecified();
        let is_there = |host: &String| match host.parse() {
            Ok(host) => host == address.ip() || (is_local(host) && is_local(address.ip())),
            Err(_) => names.contains(host) || (host == "localhost" && is_local(address.ip())),
        };
        self.proxies.iter().any(|(host, port)| *port == address.port() && is_there(host))
    }
}

/// How much of the shell's language is read in a call's command. A stored call keeps its own, so
/// that it keeps its verdicts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Grammar {
    #[default]
    Basic,
    /// Also the code given to `eval` and `trap`, patterns like `!(a|b)`, and what the commands
    /// read and are for, which a refusal then covers.
    Extended,
}
