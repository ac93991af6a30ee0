//! Follows the symbolic links in a path that the kernel gave only as text. This happens after the
//! fact, so it is best effort; links that the tree itself made are known exactly.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use hashbrown::{HashMap, HashSet};
use observer_core::{
    name::Name,
    path,
    record::{Action, Address, Body, Cause, Created, Effect, Exec, Gap, Record},
};

use super::{
    event::{Event, Field, Last, Unresolved},
    view::{Look, View},
};
use crate::system::{clock, dir_entry::DirEntry};

const MAX_HOPS: u32 = 40;
const MAX_REMEMBERED: usize = 50_000;

/// One session's.
#[derive(Default)]
pub struct Resolver {
    /// The tree's own links and their targets, as of the event in hand.
    made: HashMap<Name, Name>,
    /// Names lately taken for folders. One that is then unlinked as a file was a link.
    folders: HashSet<Name>,
    /// The reasons for which a path may have been wrong. Each is one gap.
    doubts: HashSet<&'static str>,
}

/// The resolver at work on some events.
pub struct Pass<'a> {
    resolver: &'a mut Resolver,
    view: View<'a>,
    doubt: Option<&'static str>,
}

/// The file whose presence makes the program's prefix a virtualenv.
fn virtualenv_marker(exec: &Exec) -> Option<Name> {
    let program = path::join(&exec.cwd, &exec.invoked);
    path::ancestors(&program).nth(2).map(|prefix| path::join(prefix, b"pyvenv.cfg"))
}

impl Resolver {
    /// Looks up, in one question, nearly all that completing these events will take.
    pub fn prepare<'a, 'e>(
        &'a mut self,
        events: impl Iterator<Item = &'e Event>,
        look: Look<'a>,
    ) -> Pass<'a> {
        let (mut view, mut locations) = (View::new(look), HashSet::new());
        for event in events {
            let Body::Effect(effect) = &event.record.1 else { continue };
            for Unresolved { start, text, last, .. } in &event.unresolved {
                let whole = path::join(start, text);
                let links = path::ancestors(&whole).skip(usize::from(*last == Last::Keep));
                for link in links.take_while(|link| !path::is_within(link, start)) {
                    // Those above it have been noted with it.
                    if !view.location(link, &effect.actor, event).is_some_and(|own| {
                        !locations.contains(&*own) && locations.insert(Name::from(&*own))
                    }) {
                        break;
                    }
                }
            }
            if let (Action::Exec(exec), 0) = (&effect.action, effect.errno) {
                locations.extend(virtualenv_marker(exec));
            }
        }
        view.fetch(locations.into_iter().collect());
        Pass { resolver: self, view, doubt: None }
    }
}

impl Pass<'_> {
    /// Returns the event's record with its real paths, and the gap if they are in doubt for a new reason.
    pub fn complete(&mut self, mut event: Event) -> (Record, Option<Gap>) {
        let time = event.record.0;
        let mut body = std::mem::replace(&mut event.record.1, Body::Tick);
        if let Body::Effect(effect) = &mut body {
            self.complete_effect(Arc::make_mut(effect), &event);
        }
        let doubt = self.doubt.take().filter(|doubt| self.resolver.doubts.insert(doubt));
        (Record(time, body), doubt.map(|doubt| Gap::new(Cause::UnresolvedPath, doubt)))
    }

    fn complete_effect(&mut self, effect: &mut Effect, event: &Event) {
        for Unresolved { field, start, text, last } in &event.unresolved {
            let mut real = start.strip_suffix(b"/").unwrap_or(start).to_vec();
            self.descend(&mut real, text, *last, (effect, event), &mut 0);
            set_path(&mut effect.action, *field, path::finish(real));
        }
        if let (Action::Exec(exec), 0) = (&mut effect.action, effect.errno) {
            exec.in_virtualenv =
                virtualenv_marker(exec).is_some_and(|own| self.view.at(&own).exists());
        }
        if effect.errno == 0 {
            self.note_change(effect, event);
        }
        if let Some(container) = &event.container {
            container.place(effect);
        }
    }

    fn note_change(&mut self, effect: &Effect, event: &Event) {
        if self.reveals_link(effect, event) {
            self.doubt = Some("a path led through a link that was gone before it could be read");
        }
        let made = &mut self.resolver.made;
        match &effect.action {
            Action::Create { file, what: Created::Symlink, target: Some(target) } => {
                if made.len() >= MAX_REMEMBERED {
                    made.clear();
                }
                made.insert(file.path.clone(), target.clone());
            }
            _ if made.is_empty() => {}
            Action::Unlink { file, .. } | Action::Create { file, .. } => {
                _ = made.remove(&file.path)
            }
            Action::Rename { file, from, .. } => {
                made.remove(&file.path);
                if let Some(target) = made.remove(&from.path) {
                    made.insert(file.path.clone(), target);
                }
            }
            _ => {}
        }
    }

    fn reveals_link(&mut self, effect: &Effect, event: &Event) -> bool {
        let Resolver { made, folders, .. } = self.resolver;
        match &effect.action {
            _ if folders.is_empty() => false,
            Action::Unlink { file, folder } => folders.remove(&file.path) && !folder,
            Action::Rename { file, from, .. } => {
                let was_replaced = folders.remove(&file.path) && made.contains_key(&from.path);
                let was_moved = folders.remove(&from.path);
                folders.extend(was_moved.then(|| file.path.clone()));
                let mut is_link = || {
                    let location = self.view.location(&file.path, &effect.actor, event);
                    location.is_some_and(|own| matches!(self.view.at(&own), DirEntry::Link { .. }))
                };
                was_replaced || (was_moved && is_link())
            }
            Action::Create { file, .. } | Action::Write { file, created: true, .. } => {
                folders.remove(&file.path);
                false
            }
            _ => false,
        }
    }

    fn descend(
        &mut self,
        at: &mut Vec<u8>,
        text: &[u8],
        last: Last,
        of: (&Effect, &Event),
        hops: &mut u32,
    ) {
        let mut components = path::components(text).peekable();
        while let Some(component) = components.next() {
            path::push(at, component);
            let follow = components.peek().is_some() || last == Last::Follow;
            if follow
                && component != b".."
                && *hops < MAX_HOPS
                && let Some(target) = self.target_of(at, of)
            {
                *hops += 1;
                if target.starts_with(b"/") {
                    at.clear();
                } else {
                    path::push(at, b"..");
                }
                self.descend(at, &target, Last::Follow, of, hops);
            } else if components.peek().is_some() && of.0.errno == 0 {
                let folders = &mut self.resolver.folders;
                if folders.len() >= MAX_REMEMBERED {
                    folders.clear();
                }
                folders.get_or_insert_with(&**at, |folder| folder.into());
            }
        }
    }

    fn target_of(&mut self, link: &[u8], (effect, event): (&Effect, &Event)) -> Option<Name> {
        if matches!(link, b"/proc/self" | b"/proc/thread-self") {
            return Some(effect.actor.pid.to_string().as_str().into());
        }
        if let Some(target) = self.resolver.made.get(link) {
            return Some(target.clone());
        }
        let location = self.view.location(link, &effect.actor, event)?;
        match self.view.at(&location) {
            DirEntry::Link { target, born } => {
                // A link made since then was not what the kernel followed.
                let age = Duration::from_nanos(clock::now().saturating_sub(event.record.0));
                return born
                    .is_none_or(|born| born + age <= SystemTime::now())
                    .then(|| target.clone());
            }
            _ if effect.errno != 0 || link.starts_with(b"/proc/") => {}
            DirEntry::Denied => {
                self.doubt = Some(
                    "a process went where its user may not look, so links there were not followed",
                );
            }
            DirEntry::Unknown => {
                self.doubt = Some(
                    "the helper that looks at the user's files gave no answer, so links in some paths were not followed",
                );
            }
            DirEntry::Missing | DirEntry::Plain => {}
        }
        None
    }
}

fn set_path(action: &mut Action, field: Field, real: Name) {
    let file = match (field, action) {
        (Field::File, action) => action.files_mut().into_iter().next(),
        (Field::Other, Action::Rename { from, .. }) => Some(from),
        (Field::Other, Action::Exec(exec)) => return exec.script = Some(real),
        (Field::Other, Action::Create { target, .. }) => return *target = Some(real),
        (Field::Other, Action::Connect(address)) => return *address = Address::Unix(real),
        (Field::Other, _) => None,
    };
    if let Some(file) = file.filter(|file| file.path != real) {
        file.given = Some(std::mem::replace(&mut file.path, real));
    }
}
