//! Walks a workspace, or what a call names, and notes and holds each file that no commit holds.

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    mem,
    os::unix::fs::MetadataExt,
};

use observer_core::{
    name::Name,
    path,
    record::{Lost, Stake, Time},
};

use super::{
    content::{self, Allowance, Content, Stamp},
    files::Version,
    held::{Holder, Worth},
    modes::Modes,
    named::Named,
    refs::Refs,
    repository,
    state::Survey,
    tracking::Tracking,
};
use crate::system::clock;

const MAX_ENTRIES: usize = 2_000_000;
/// Of those, the ones that no repository tracks. Each costs a look at the rules.
const MAX_UNTRACKED: usize = 200_000;
/// Of those, the ignored ones that are held, and the size of each.
const MAX_IGNORED: usize = 4096;
const MAX_IGNORED_FILE: u64 = 4 << 20;
const MAX_BYTES: u64 = 256 << 20;
const MAX_ROOTS: usize = 1024;
const NO_ROOM: &str = "the survey has no room for more files";

/// A file whose content is still to be read.
struct Unread {
    path: Name,
    metadata: Metadata,
    seen: Time,
    version: Version,
}

pub struct Scan<'a> {
    survey: &'a Survey,
    holder: Holder,
    workspace: Option<Name>,
    /// The repository that the walk is in, if any.
    tracking: Option<Tracking>,
    entries: usize,
    untracked: usize,
    ignored_files: usize,
    allowance: Allowance,
    unread: Vec<Unread>,
    ignored: BTreeSet<Name>,
    modes: Option<Modes>,
    /// The repositories that the walk has met, and not entered.
    nested: Vec<Name>,
    is_cut: bool,
}

fn is_repository(folder: &Name) -> bool {
    content::metadata(&path::join(folder, b".git")).is_some()
}

impl<'a> Scan<'a> {
    fn new(survey: &'a Survey, workspace: Option<Name>) -> Self {
        Self {
            survey,
            holder: survey.state().holder(),
            workspace,
            tracking: None,
            entries: 0,
            untracked: 0,
            ignored_files: 0,
            allowance: Allowance(MAX_BYTES),
            unread: Vec::new(),
            ignored: BTreeSet::new(),
            modes: None,
            nested: Vec::new(),
            is_cut: false,
        }
    }

    /// Returns the folder that its `core.hooksPath` names.
    pub fn workspace(survey: &'a Survey, workspace: &Name) -> Option<Name> {
        let mut scan = Self::new(survey, Some(workspace.clone()));
        scan.nested.push(workspace.clone());
        let mut hook_folder = None;
        while let Some(root) = scan.nested.pop().filter(|_| survey.state().roots.len() < MAX_ROOTS)
        {
            scan.root(&root, workspace);
            if root == *workspace {
                hook_folder = scan.tracking.as_ref().and_then(|own| own.repository.hook_folder());
            }
        }
        // What has changed and was not met is as it was committed, or gone.
        let paths = survey.state().files.within(workspace);
        for path in paths {
            let (seen, now) = (clock::now(), Stamp::at(&path));
            let mut state = survey.state();
            if state.files.latest(&path).is_some_and(|known| known.stamp != now) {
                state.files.add(&path, seen, None);
            }
        }
        survey.state().files.forget_superseded(clock::now());
        hook_folder
    }

    fn root(&mut self, root: &Name, workspace: &Name) {
        self.tracking = match is_repository(root).then(|| Tracking::with_index(root)).transpose() {
            Ok(tracking) => tracking,
            Err(why) => return self.survey.state().skip(root, why),
        };
        self.note_root(root, workspace);
        self.modes = content::metadata(root).map(|top| Modes::new(&top));
        self.walk(root, None);
        self.read_all(root);
        if let Some(known) = self.survey.state().roots.get_mut(root) {
            known.ignored = mem::take(&mut self.ignored);
            known.modes = self.modes.take().or(known.modes.take());
            known.known_since = known.known_since.or((!self.is_cut).then(clock::now));
        }
    }

    fn note_root(&self, root: &Name, workspace: &Name) {
        let seen = clock::now();
        let tips = self
            .tracking
            .as_ref()
            .map(|own| (own.repository.common_folder(), Refs::read(&own.repository)));
        let mut state = self.survey.state();
        if let Some((folder, tips)) = tips {
            state.refs.entry(folder).or_default().note(tips, seen);
        }
        let known = state.roots.entry(root.clone()).or_default();
        known.workspace = workspace.clone();
        known.is_repository = self.tracking.is_some();
        known.head = self.tracking.as_ref().and_then(|own| own.head);
    }

    /// Looks at the files that a call names, and into the folders that it would remove.
    pub fn named(survey: &'a Survey, all: &[Named]) {
        let mut scan = Self::new(survey, None);
        for named in all {
            let Some(metadata) = content::metadata(&named.path) else { continue };
            scan.workspace =
                survey.state().root_of(&named.path).map(|(_, root)| root.workspace.clone());
            if metadata.is_file() || metadata.is_symlink() {
                scan.track(&named.path);
                scan.file(&named.path, &metadata, false);
                scan.read_all(&named.path);
            } else if metadata.is_dir() && named.is_removed {
                scan.nested.push(named.path.clone());
            }
            while let Some(start) = scan.nested.pop() {
                scan.track(&start);
                if scan.may_enter(&start) {
                    scan.walk(&start, Some(named));
                    scan.read_all(&start);
                }
            }
        }
    }

    fn track(&mut self, path: &Name) {
        let root = repository::root_above(path);
        if self.tracking.as_ref().map(|own| &own.repository.root) != root.as_ref() {
            self.tracking = root.and_then(|root| Tracking::of_commit(&root));
        }
    }

    fn is_tracked(&self, path: &Name) -> bool {
        self.tracking.as_ref().is_some_and(|own| own.entry(path).is_some())
    }

    /// Notes the path if its repository ignores it.
    fn check_ignored(&mut self, path: &Name, is_folder: bool) -> bool {
        let is_ignored =
            self.tracking.as_ref().is_some_and(|own| own.repository.ignores(path, is_folder));
        self.ignored.extend(is_ignored.then(|| path.clone()));
        is_ignored
    }

    fn may_enter(&self, folder: &Name) -> bool {
        path::file_name(folder) != b".git"
            && (self.is_tracked(folder)
                || !self.holder.rules.is_generated(folder, self.workspace.as_ref()))
    }

    fn walk(&mut self, start: &Name, named: Option<&Named>) {
        let is_wanted = |path: &Name, own: &Metadata| {
            named.is_none_or(|named| named.reaches(path, own.is_dir()))
        };
        // What is ignored comes last, since it may be vast and is seldom worth much.
        let mut folders = [vec![start.clone()], Vec::new()];
        while let Some((folder, is_ignored)) = [false, true]
            .into_iter()
            .find_map(|kind| Some((folders[usize::from(kind)].pop()?, kind)))
        {
            for entry in fs::read_dir(folder.as_path()).into_iter().flatten().flatten() {
                self.entries += 1;
                if self.entries > MAX_ENTRIES || self.untracked > MAX_UNTRACKED {
                    self.is_cut |= !is_ignored;
                    return self
                        .survey
                        .state()
                        .skip(start, "it has too many files to look at them all");
                }
                let path = Name::of(entry.path());
                if let Some(metadata) = entry.metadata().ok().filter(|own| is_wanted(&path, own))
                    && let Some(is_ignored) = self.entry(&path, &metadata, is_ignored)
                {
                    folders[usize::from(is_ignored)].push(path);
                }
            }
        }
    }

    /// For a folder that the walk should enter, returns whether it is ignored.
    fn entry(&mut self, path: &Name, metadata: &Metadata, is_in_ignored: bool) -> Option<bool> {
        if let Some(modes) = self.modes.as_mut().filter(|_| metadata.is_dir() || !is_in_ignored) {
            modes.note(path, metadata);
        }
        if !metadata.is_dir() {
            self.file(path, metadata, is_in_ignored);
        } else if !self.may_enter(path) {
        } else if is_repository(path) {
            self.nested.push(path.clone());
        } else {
            return Some(
                is_in_ignored || (!self.is_tracked(path) && self.check_ignored(path, true)),
            );
        }
        None
    }

    /// What a file that no repository tracks is, if it is of note.
    fn untracked(
        &mut self,
        path: &Name,
        metadata: &Metadata,
        is_in_ignored: bool,
    ) -> Option<Version> {
        self.untracked += 1;
        if path::file_name(path) == b".git"
            || self.holder.rules.is_generated(path, self.workspace.as_ref())
        {
            return None;
        }
        let is_ignored = is_in_ignored || self.check_ignored(path, false);
        if !is_ignored || self.holder.rules.is_data(path, self.workspace.as_ref()) {
            return Some(Version::new(Stake::OnlyCopy));
        }
        self.ignored_files += 1;
        // What can be run is worth opening in any case, to see whether it is compiled.
        let is_program = metadata.mode() & 0o100 != 0;
        (is_program || self.holds_ignored(metadata) && self.ignored_files <= MAX_IGNORED)
            .then(|| Version::new(Stake::Ignored))
    }

    fn holds_ignored(&self, metadata: &Metadata) -> bool {
        self.holder.rules.keeps && metadata.len() <= MAX_IGNORED_FILE
    }

    fn file(&mut self, path: &Name, metadata: &Metadata, is_in_ignored: bool) {
        if self.tracking.as_ref().is_some_and(|own| own.vouches_for(path, metadata)) {
            return;
        }
        let (seen, stamp) = (clock::now(), Some(Stamp::of(metadata)));
        let version = match self.tracking.as_ref().and_then(|own| own.entry(path)) {
            Some((base, false)) => Some(Version {
                base: Some(base),
                what: Lost::Changes,
                ..Version::new(Stake::OnlyCopy)
            }),
            _ => self.untracked(path, metadata, is_in_ignored),
        };
        let Some(version) = version.map(|own| Version { stamp, ..own }) else { return };
        let mut state = self.survey.state();
        if let Some(known) = state.files.latest(path).filter(|known| known.stamp == stamp) {
            return known.held.iter().for_each(|held| held.note_mode(metadata));
        }
        // Whether a tracked file has changed is not known until it is read.
        if version.base.is_none() && !state.files.add(path, seen, Some(version.clone())) {
            self.is_cut = true;
            return state.skip(&path::parent(path).unwrap_or_default().into(), NO_ROOM);
        }
        self.unread.push(Unread { path: path.clone(), metadata: metadata.clone(), seen, version });
    }

    /// A person's uncommitted changes come first, then small files, in case the allowance runs out.
    fn read_all(&mut self, start: &Name) {
        let mut unread = mem::take(&mut self.unread);
        unread.sort_by_key(|own| {
            (own.version.base.is_none(), own.version.stake == Stake::Ignored, own.metadata.len())
        });
        for file in unread {
            let Some(version) = self.read(&file) else {
                self.is_cut |= file.version.base.is_some();
                continue;
            };
            let Unread { path, metadata, seen, .. } = file;
            let mut state = self.survey.state();
            if version.stake == Stake::OnlyCopy {
                state.add_news(
                    &path,
                    clock::of_wall_time(metadata.mtime(), metadata.mtime_nsec()).min(seen),
                );
            }
            if !state.files.add(&path, seen, Some(version)) {
                self.is_cut = true;
                state.skip(start, NO_ROOM);
            }
        }
    }

    /// `None` if it changed while it was being read: what was read is then neither the old nor the new.
    fn read(&mut self, Unread { path, metadata, seen, version }: &Unread) -> Option<Version> {
        if version.base.is_none() && self.workspace.is_some() && content::is_compiled(path) {
            return Some(Version { stamp: version.stamp, ..Version::new(Stake::Generated) });
        }
        if version.stake == Stake::Ignored {
            let copy = || self.holder.copy(path, metadata, None, Worth::Ignored);
            return Some(Version {
                held: self.holds_ignored(metadata).then(copy).flatten(),
                ..version.clone()
            });
        }
        let content = Content::read(path, metadata, &mut self.allowance);
        if Stamp::at(path) != version.stamp {
            return None;
        }
        let held = self.holder.copy(path, metadata, content.as_ref(), Worth::Work);
        let version = Version { held, ..version.clone() };
        // Its words take far longer than its copy, and the call may not have waited for them.
        if version.base.is_none() {
            self.survey.state().files.add(path, *seen, Some(version.clone()));
        }
        Some(version.described(content.as_ref(), self.tracking.as_ref().map(|own| &own.repository)))
    }
}
