//! What is known about a program, and how an agent's children are recognised.

use std::collections::BTreeMap;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    pub id: String,
    #[serde(default)]
    pub reason: String,
    pub names: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<Role>,
    /// Programs that do its work when it starts them. `sh` lets it reach them through `sh -c`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub helpers: Vec<String>,
    /// Flags that take the next word, which is therefore no subcommand or script.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub value_flags: Vec<String>,
    /// Flags that act as a `cd`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folder_flags: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code_flags: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module_flag: Option<String>,
    /// Sets what a wrapper replaces in its command, in place of `{}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placeholder_flag: Option<String>,
    /// Narrows what it removes to the names that match a glob.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter_flag: Option<String>,
    /// Refused code that has one of these is taken to ask for the removal of the paths in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removing_words: Vec<String>,
    /// The names of the folders that it installs programs into.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub installs_into: Vec<String>,
    /// The program removes or writes only when its command has one of these words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only_with: Vec<String>,
    /// With no path among its operands, it removes from the working directory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub defaults_to_cwd: bool,
    /// The subcommands that run packages' install scripts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub installs: Vec<String>,
    /// The subcommands that put files back as they were committed, or remove those that never were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sweeps: Vec<String>,
    /// Each is a subcommand, and the words with which it drops commits that nothing else may hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drops: Vec<String>,
    /// Each is a subcommand, and the words with which it exists to throw uncommitted work away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discards: Vec<String>,
    /// With one of these words, a printer shows nothing of a file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub silent_with: Vec<String>,
    /// Files in its working directory that it runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scripts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Shell,
    Interpreter,
    Wrapper,
    Multicall,
    Remover,
    Writer,
    Copier,
    PackageManager,
    BuildTool,
    /// What it makes holds the content of its operands.
    Packer,
    VersionControl,
    Client,
    /// It shows what its operands hold.
    Printer,
    /// It can send a file that it is given to another machine.
    Sender,
    /// It is never what a refusal was about, unless it stands alone.
    Bystander,
    Unseen,
}

impl Program {
    pub fn is(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn acts_with<'a>(&self, mut words: impl Iterator<Item = &'a [u8]>) -> bool {
        self.only_with.is_empty()
            || words.any(|word| self.only_with.iter().any(|wanted| matches_name(wanted, word)))
    }
}

/// A name in the policy is exact, or ends in `*`.
pub fn matches_name(known: &str, name: &[u8]) -> bool {
    match known.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == known.as_bytes(),
    }
}

pub fn is_listed(names: &[String], name: &str) -> bool {
    names.iter().any(|known| matches_name(known, name.as_bytes()))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Helper {
    pub id: String,
    #[serde(default)]
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Matched against the arguments of the agent's direct child, joined by spaces.
    pub argv: Expression,
    /// The helper is a service, whichever call started it, and does the work of these tools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub serves: Vec<String>,
    /// Started outside any call, the helper is more of the agent, and may report.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub front_end: bool,
    /// The helper is the agent's hook, and may report for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hook: bool,
}

/// How an agent's direct child shows which call it runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Launcher {
    pub id: String,
    #[serde(default)]
    pub reason: String,
    pub agent: String,
    /// Matched without quotes and backslashes. Its group `command` is the call's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub argv: Option<Expression>,
    /// Holds the id that the agent gave the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id_variable: Option<String>,
    /// A child with these arguments is given that variable only for its next program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup_argv: Option<Expression>,
    /// Words that its shell turns into the agent's own executable, with the arguments that it puts
    /// in their place.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, Vec<String>>,
}

impl Launcher {
    /// The longest name of a variable that the sensor can compare.
    const MAX_VARIABLE: usize = 31;

    /// Why the launcher could never tell a call, if so.
    pub(super) fn flaw(&self) -> Option<&'static str> {
        let has_command =
            |argv: &Expression| argv.0.capture_names().any(|name| name == Some("command"));
        let is_name = |name: &String| {
            (1..=Self::MAX_VARIABLE).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        match (&self.argv, &self.call_id_variable) {
            (None, None) => Some("needs `argv` or `call_id_variable`"),
            (Some(argv), _) if !has_command(argv) => {
                Some("needs a group `(?<command>…)` in `argv`")
            }
            (_, Some(name)) if !is_name(name) => {
                Some("needs a `call_id_variable` of up to 31 letters, digits and underscores")
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression(pub Regex);

impl TryFrom<String> for Expression {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, regex::Error> {
        Regex::new(&source).map(Self)
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> Self {
        expression.0.as_str().into()
    }
}
