//! What the judge asks the survey. None of it is stored: only the answer is.

use serde::{Deserialize, Serialize};

use crate::{
    name::Name,
    record::{CallNumber, Time},
};

/// What became of the files that one call has changed?
#[derive(Serialize, Deserialize)]
pub struct Changes {
    pub call: Option<CallNumber>,
    /// In their order, and never none.
    pub changes: Vec<Change>,
    /// What any call has made since the last question.
    pub made: Vec<Made>,
    /// When the person last wrote to the call's conversation.
    pub turn_began: Time,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub effect: u64,
    pub time: Time,
    pub kind: Kind,
    pub file: Changed,
    pub by: Doer,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Changed {
    pub path: Name,
    /// A rule says that it can be made again.
    pub is_generated: bool,
    /// The conversation made it.
    pub is_own: bool,
    /// It runs or instructs later, so what is added to it matters.
    pub runs_later: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Kind {
    Delete,
    DeleteFolder,
    Write {
        truncated: bool,
    },
    /// A file that the conversation made was moved onto it.
    Replace,
    /// This older file or folder was moved onto it.
    Move(Changed),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Doer {
    Other,
    /// A program that copies older files.
    Copier,
    Packer,
    Shell,
    Git {
        sweeps: bool,
        drops: bool,
    },
}

/// Content may live on in these.
#[derive(Clone, Serialize, Deserialize)]
pub enum Made {
    File {
        path: Name,
        by: Doer,
        call: Option<CallNumber>,
    },
    /// A packer was started with these operands.
    Pack {
        operands: Vec<Name>,
        call: Option<CallNumber>,
    },
}

/// The `.git` folder that holds the path, and the rest of the path.
pub fn split_at_git(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = bstr::ByteSlice::find(path, "/.git/")?;
    Some((&path[..at + "/.git".len()], &path[at + "/.git/".len()..]))
}
