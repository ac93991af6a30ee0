//! Holds reads to the files that the policy and the refusals list, before any is recorded.

use std::sync::Arc;

use observer_core::{
    judge::Judge,
    record::{Action, Body, Created, Effect, File, Record},
};

/// A read that the kernel reported only for a likeness of names, or for another session.
pub fn is_stray(judge: &Judge, record: &Record) -> bool {
    let Body::Effect(effect) = &record.1 else { return false };
    matches!(&effect.action, Action::Read { file } if !judge.watches_read(effect, file.outer_path()))
}

/// A new hard link gives a file a name under which its reads would not be seen, so it is one.
pub fn by_link(judge: &Judge, Record(time, body): &Record) -> Option<Record> {
    let Body::Effect(effect) = body else { return None };
    let Action::Create { what: Created::Link, target: Some(original), .. } = &effect.action else {
        return None;
    };
    (effect.errno == 0 && judge.watches_read(effect, original)).then(|| {
        let action = Action::Read { file: File { path: original.clone(), ..File::default() } };
        Record(*time, Body::Effect(Arc::new(Effect { action, ..**effect })))
    })
}
