//! Fields that hold bytes: text, with a twin field for the exact bytes where they are not UTF-8.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use bstr::ByteSlice;
use observer_core::name::Name;
use serde::Serialize;

macro_rules! one_name {
    ($($(#[$about:meta])* $field:ident = $key:literal $twin:literal,)*) => {$(
        #[derive(Serialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        pub struct $field<'a> {
            $(#[$about])*
            #[serde(rename = $key)]
            text: Cow<'a, str>,
            #[serde(rename = $twin, skip_serializing_if = "Option::is_none")]
            exact: Option<String>,
        }

        impl<'a> From<&'a Name> for $field<'a> {
            fn from(name: &'a Name) -> Self {
                Self { text: name.to_str_lossy(), exact: name.base64() }
            }
        }
    )*};
}

macro_rules! many_names {
    ($($(#[$about:meta])* $field:ident = $key:literal $twin:literal,)*) => {$(
        #[derive(Serialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        pub struct $field<'a> {
            $(#[$about])*
            #[serde(rename = $key)]
            texts: Vec<Cow<'a, str>>,
            #[serde(rename = $twin, skip_serializing_if = "Option::is_none")]
            exact: Option<Vec<String>>,
        }

        impl<'a> From<&'a [Name]> for $field<'a> {
            fn from(names: &'a [Name]) -> Self {
                Self { texts: names.iter().map(|name| name.to_str_lossy()).collect(), exact: exact(names) }
            }
        }
    )*};
}

fn exact(names: &[Name]) -> Option<Vec<String>> {
    let is_lossy = names.iter().any(|name| !name.is_utf8());
    is_lossy.then(|| names.iter().map(|name| BASE64_STANDARD.encode(&**name)).collect())
}

one_name! {
    /// For an exec, the resolved executable. For a rename, the new name.
    Path = "path" "path_base64",
    /// A container's name for a file of this machine.
    ContainerPath = "container_path" "container_path_base64",
    /// The path before its folders were resolved, where that differs.
    Given = "given" "given_base64",
    /// A rename's old name.
    Source = "from" "from_base64",
    SourceGiven = "from_given" "from_given_base64",
    /// Where a link leads.
    Target = "target" "target_base64",
    /// Such as `192.0.2.10:8080`, `[::1]:8080`, `unix:/run/x.sock` or `unix:@abstract`.
    Address = "address" "address_base64",
    Script = "script" "script_base64",
    /// The script or executable that the process runs.
    Program = "program" "program_base64",
    /// The file that was laid over the built-in rules, in place of the session's own policy.
    PolicyFile = "policy_file" "policy_file_base64",
    /// The repository or folder that the work was done in.
    Project = "project" "project_base64",
    Cwd = "cwd" "cwd_base64",
    Command = "command" "command_base64",
    /// Code other than shell text, or keystrokes.
    Code = "code" "code_base64",
}

many_names! {
    Argv = "argv" "argv_base64",
    /// The paths that a file tool names.
    Reads = "reads" "reads_base64",
    Writes = "writes" "writes_base64",
    Deletes = "deletes" "deletes_base64",
    Urls = "urls" "urls_base64",
}

impl Address<'_> {
    pub fn owning(name: &Name) -> Self {
        Self { text: name.to_str_lossy().into_owned().into(), exact: name.base64() }
    }
}
