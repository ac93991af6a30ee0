//! Follows the symbolic links in a path that the kernel gave only as text. This happens after the
//! fact, so it is best effort; links that the tree itself made are known exactly.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use hashbrown::{HashMap, HashSet};
use observer_common::Header;
use observer_core::{
    name::Name,
    path,
    record::{Action, Created, Effect},
};

use crate::system::{clock, process};

static OWN_MOUNTS: LazyLock<Option<u32>> =
    LazyLock::new(|| process::mount_namespace(std::process::id()));

const MAX_HOPS: u32 = 40;
const MAX_REMEMBERED: usize = 50_000;

/// What to do if the last component is a link.
#[derive(Clone, Copy, PartialEq)]
pub enum Last {
    Keep,
    Follow,
}

#[derive(Default)]
pub struct Resolver {
    /// The tree's own links and their targets, as of the event being decoded.
    made: HashMap<Name, Name>,
    /// Names lately taken for folders. One that is then unlinked as a file was a link.
    folders: HashSet<Name>,
    /// Names that were found not to be links, in the observer's own mount namespace, since it last
    /// began to read the ring.
    plain: HashSet<Name>,
    /// A process that outlasts the one whose event is being decoded, and sees the same files.
    pub neighbour: Option<u32>,
    /// Why a path that was handed over may be wrong.
    pub doubt: Option<&'static str>,
}

impl Resolver {
    pub fn look_afresh(&mut self) {
        self.plain.clear();
    }

    pub fn observe(&mut self, effect: &Effect) {
        if matches!(&effect.action, Action::Rename { file, .. } if self.plain.contains(&file.path))
        {
            self.look_afresh();
        }
        if effect.errno == 0 && self.reveals_link(&effect.action) {
            self.doubt = Some("a path led through a link that was gone before it could be read");
        }
        match &effect.action {
            _ if effect.errno != 0 => {}
            Action::Create { file, what: Created::Symlink, target: Some(target) } => {
                if self.made.len() >= MAX_REMEMBERED {
                    self.made.clear();
                }
                self.made.insert(file.path.clone(), target.clone());
            }
            Action::Unlink { file, .. } | Action::Create { file, .. } => {
                self.made.remove(&file.path);
            }
            Action::Rename { file, from, .. } => {
                self.made.remove(&file.path);
                if let Some(target) = self.made.remove(&from.path) {
                    self.made.insert(file.path.clone(), target);
                }
            }
            _ => {}
        }
    }

    fn reveals_link(&mut self, action: &Action) -> bool {
        match action {
            Action::Unlink { file, folder } => self.folders.remove(&file.path) && !folder,
            Action::Rename { file, from, .. } => {
                let was_replaced =
                    self.folders.remove(&file.path) && self.made.contains_key(&from.path);
                let was_moved = self.folders.remove(&from.path);
                self.folders.extend(was_moved.then(|| file.path.clone()));
                was_replaced || (was_moved && file.path.as_path().is_symlink())
            }
            Action::Create { file, .. } | Action::Write { file, created: true, .. } => {
                self.folders.remove(&file.path);
                false
            }
            _ => false,
        }
    }

    /// Follows `text` from `start`, which is a real path.
    pub fn resolve(&mut self, start: &[u8], text: &[u8], last: Last, event: &Header) -> Name {
        let mut resolved = Vec::with_capacity(start.len() + text.len() + 1);
        resolved.extend_from_slice(start.strip_suffix(b"/").unwrap_or(start));
        self.descend(&mut resolved, text, last, event, &mut 0);
        path::finish(resolved)
    }

    fn descend(
        &mut self,
        at: &mut Vec<u8>,
        text: &[u8],
        last: Last,
        event: &Header,
        hops: &mut u32,
    ) {
        let mut components = path::components(text).peekable();
        while let Some(component) = components.next() {
            path::push(at, component);
            let follow = components.peek().is_some() || last == Last::Follow;
            if follow
                && component != b".."
                && *hops < MAX_HOPS
                && let Some(target) = self.target_of(at, event)
            {
                *hops += 1;
                if target.starts_with(b"/") {
                    at.clear();
                } else {
                    path::push(at, b"..");
                }
                self.descend(at, &target, Last::Follow, event, hops);
            } else if components.peek().is_some()
                && event.errno == 0
                && !self.folders.contains(&**at)
            {
                if self.folders.len() >= MAX_REMEMBERED {
                    self.folders.clear();
                }
                self.folders.insert(Name::from(&**at));
            }
        }
    }

    fn target_of(&mut self, link: &[u8], event: &Header) -> Option<Name> {
        if matches!(link, b"/proc/self" | b"/proc/thread-self") {
            return Some(event.pid.to_string().as_str().into());
        }
        if let Some(target) = self.made.get(link) {
            return Some(target.clone());
        }
        let is_ours = Some(event.mounts) == *OWN_MOUNTS;
        if is_ours && self.plain.contains(link) {
            return None;
        }
        // In another mount namespace, the same path can be another file.
        let view = Some(format!("/proc/{}/root", self.neighbour.unwrap_or(event.pid)))
            .filter(|root| !is_ours && fs::exists(root).unwrap_or(false));
        let location = [view.unwrap_or_default().as_bytes(), link].concat();
        let location = OsStr::from_bytes(&location);
        let target = fs::read_link(location).inspect_err(|error| {
            if error.kind() == io::ErrorKind::PermissionDenied && event.errno == 0 && !link.starts_with(b"/proc/") {
                self.doubt = Some("the observer may not look into a folder, so it cannot follow links there; it needs CAP_DAC_READ_SEARCH");
            }
        });
        let is_plain =
            target.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::PermissionDenied);
        if is_ours && is_plain && self.plain.len() < MAX_REMEMBERED {
            self.plain.insert(link.into());
        }
        let target = target.ok()?;
        // A link made since then was not what the kernel followed.
        let happened =
            SystemTime::now() - Duration::from_nanos(clock::now().saturating_sub(event.time));
        let born = fs::symlink_metadata(location).and_then(|link| link.created());
        (!born.is_ok_and(|born| born > happened)).then(|| Name::of(target))
    }
}

pub fn is_in_virtualenv(program: &Name) -> bool {
    let prefix = program.as_path().ancestors().nth(2);
    prefix.is_some_and(|prefix| prefix.join("pyvenv.cfg").is_file())
}
