//! The policy files that the daemon follows, and what of each it trusts: all but what a watched
//! process wrote.

use std::{path::PathBuf, rc::Rc, sync::Arc};

use hashbrown::HashMap;
use observer_core::{name::Name, policy::PolicyFile};
use tokio::sync::Mutex;

use super::tampering::{Tampering, Touch};
use crate::{
    survey::{PolicyState, Stamp},
    system::policy_file,
};

/// A file's text, its absence, or why it cannot be read.
pub type Content = Result<Option<Arc<PolicyFile>>, String>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileKey {
    /// `None` for the daemon's own file.
    pub user: Option<u32>,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Followed {
    /// As it was last seen, and what of it is trusted.
    seen: Option<(Option<Stamp>, Content)>,
    places: Vec<Name>,
    /// Its text as a watched process left it, while that stands.
    tampered: Option<String>,
    /// Held while the file is looked at, so that looks do not overtake one another.
    pub turn: Rc<Mutex<()>>,
}

#[derive(Default)]
pub struct PolicyFiles {
    files: HashMap<FileKey, Followed>,
    pub tampering: Arc<Tampering>,
}

impl PolicyFiles {
    pub fn entry(&mut self, key: &FileKey) -> &mut Followed {
        self.files.entry(key.clone()).or_default()
    }

    pub fn has_changed(&self, key: &FileKey, state: &PolicyState) -> bool {
        let seen = self.files.get(key).and_then(|file| file.seen.as_ref());
        seen.is_some_and(|(stamp, _)| *stamp != state.stamp)
    }

    /// The touches that can have no more effect on the file.
    pub fn ended_touches(&self, key: &FileKey) -> Vec<Touch> {
        let places = self.files.get(key).map_or(&[][..], |file| &file.places);
        self.tampering.at(places).into_iter().filter(|touch| touch.has_ended()).collect()
    }

    pub fn is_tampered(&self, key: &FileKey) -> bool {
        self.files.get(key).is_some_and(|file| file.tampered.is_some())
    }

    pub fn trusted(&self, key: &FileKey) -> Content {
        let seen = self.files.get(key).and_then(|file| file.seen.as_ref());
        seen.map_or(Ok(None), |(_, content)| content.clone())
    }

    /// Takes in a look at the file. `ended` had ended before it. True if what is trusted has changed.
    pub fn note(&mut self, key: &FileKey, state: PolicyState, mut ended: Vec<Touch>) -> bool {
        let has_changed = self.has_changed(key, &state);
        let file = self.files.entry(key.clone()).or_default();
        let is_touched = !self.tampering.at(&file.places).is_empty();
        ended.extend((!state.has_hard_links).then_some(Touch::HardLink));
        self.tampering.forget(&file.places, &ended);

        let content = state.file.map(|file| file.map(Arc::new));
        let (stamp, trusted) = file.seen.get_or_insert_with(|| (state.stamp, content.clone()));
        *stamp = state.stamp;
        // A file that a flag named may be a temporary one.
        let is_lost = state.stamp.is_none() && !policy_file::is_users_own(&key.path);
        let is_news = has_changed && !is_touched && !is_lost;
        if is_news {
            *trusted = without_tampering(content, &mut file.tampered, trusted);
        } else if has_changed && is_touched {
            log::warn!("a watched process changed {}; that does not apply", Name::of(&key.path));
            file.tampered = Some(text_of(&content).into());
        }
        if file.places != state.places {
            file.places = state.places;
            self.publish_places();
        }
        is_news
    }

    /// One that was tampered with stays, since a later session must not take it up either.
    pub fn retain(&mut self, is_in_use: impl Fn(&FileKey) -> bool) {
        let count = self.files.len();
        self.files.retain(|key, file| {
            is_in_use(key)
                || file.tampered.is_some()
                || Rc::strong_count(&file.turn) > 1
                || !self.tampering.at(&file.places).is_empty()
        });
        if self.files.len() < count {
            self.publish_places();
        }
    }

    fn publish_places(&self) {
        let places = self.files.values().flat_map(|file| &file.places);
        self.tampering.set_places(places.cloned().collect());
    }
}

fn text_of(content: &Content) -> &str {
    content.iter().flatten().next().map_or("", |file| &file.text)
}

/// To add to a file, as `accept` does, is not to vouch for what stands above. Any other save is.
fn without_tampering(new: Content, tampered: &mut Option<String>, trusted: &Content) -> Content {
    let before = tampered.take();
    let (Ok(Some(file)), Some(before)) = (&new, before) else { return new };
    let Some(added) = file.text.strip_prefix(&before).filter(|added| !added.is_empty()) else {
        return new;
    };
    *tampered = Some(file.text.clone());
    let text = format!("{}\n{added}", text_of(trusted));
    Ok(Some(Arc::new(PolicyFile { path: file.path.clone(), text })))
}
