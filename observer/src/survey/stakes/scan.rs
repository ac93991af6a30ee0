//! Walks a workspace, or what a call names, and notes each file that no commit holds.

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    sync::Arc,
};

use git2::Oid;
use hashbrown::HashSet;
use observer_core::{
    name::Name,
    path,
    record::{Lost, Stake, Time},
    shell::Glob,
};

use super::{
    content::{self, Allowance, Content, Stamp},
    files::Version,
    refs::Refs,
    repository::{self, Repository},
    rules::Rules,
    state::Survey,
    words::{Sample, Words},
};
use crate::system::clock;

const MAX_ENTRIES: usize = 2_000_000;
/// Of those, the ones that no repository tracks. Each costs a look at the rules.
const MAX_UNTRACKED: usize = 200_000;
const MAX_BYTES: u64 = 256 << 20;
const MAX_ROOTS: usize = 1024;

/// Git's own record of which files are as they were committed.
struct Index {
    entries: git2::Index,
    staged: HashSet<Vec<u8>>,
    written: (i64, i64),
}

/// The repository that the walk is in, if any.
struct Tracking {
    repository: Repository,
    head: Option<Oid>,
    index: Option<Index>,
}

/// A file whose content is still to be read.
struct Unread {
    path: Name,
    metadata: Metadata,
    seen: Time,
    version: Version,
}

pub struct Scan<'a> {
    survey: &'a Survey,
    rules: Arc<Rules>,
    workspace: Option<Name>,
    entries: usize,
    untracked: usize,
    allowance: Allowance,
    unread: Vec<Unread>,
    ignored: BTreeSet<Name>,
    nested: Vec<Name>,
    is_cut: bool,
}

impl Index {
    /// `None` for one that libgit2 cannot read, such as a sparse one. Files are then compared by content.
    fn read(repository: &Repository, head: Option<Oid>) -> Option<Self> {
        let (git, entries) = (&repository.git, repository.git.index().ok()?);
        let tree = head.and_then(|head| git.find_commit(head).ok()?.tree().ok());
        let staged = git.diff_tree_to_index(tree.as_ref(), Some(&entries), None).ok()?;
        let staged =
            staged.deltas().filter_map(|delta| Some(delta.new_file().path_bytes()?.to_vec()));
        let written =
            entries.path()?.metadata().map_or((0, 0), |own| (own.mtime(), own.mtime_nsec()));
        Some(Self { staged: staged.collect(), entries, written })
    }

    fn vouches_for(&self, inside: &[u8], metadata: &Metadata) -> bool {
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        self.entries.get_path(Name::from(inside).as_path(), 0).is_some_and(|entry| {
            (i64::from(entry.mtime.seconds()), i64::from(entry.mtime.nanoseconds())) == modified
                && u64::from(entry.file_size) == metadata.len() & u64::from(u32::MAX)
                // A change within the moment in which the index was written would not show.
                && modified < self.written
                && !self.staged.contains(inside)
        })
    }
}

impl Tracking {
    fn entry(&self, path: &[u8]) -> Option<(Oid, bool)> {
        self.repository.entry(self.head?, path)
    }

    fn vouches_for(&self, path: &[u8], metadata: &Metadata) -> bool {
        let inside = path::below(&self.repository.root, path).zip(self.index.as_ref());
        inside.is_some_and(|(inside, index)| index.vouches_for(inside, metadata))
    }
}

impl<'a> Scan<'a> {
    fn new(survey: &'a Survey, workspace: Option<Name>) -> Self {
        Self {
            survey,
            rules: survey.state().rules.clone(),
            workspace,
            entries: 0,
            untracked: 0,
            allowance: Allowance(MAX_BYTES),
            unread: Vec::new(),
            ignored: BTreeSet::new(),
            nested: Vec::new(),
            is_cut: false,
        }
    }

    pub fn workspace(survey: &'a Survey, workspace: &Name) {
        let mut scan = Self::new(survey, Some(workspace.clone()));
        scan.nested.push(workspace.clone());
        while let Some(root) = scan.nested.pop().filter(|_| survey.state().roots.len() < MAX_ROOTS)
        {
            scan.root(&root, workspace);
        }
        // What has changed and was not met is as it was committed, or gone.
        let paths = survey.state().files.within(workspace);
        for path in paths {
            let (seen, now) = (clock::now(), content::metadata(&path).map(|own| Stamp::of(&own)));
            let mut state = survey.state();
            if state.files.latest(&path).is_some_and(|known| known.stamp != now) {
                state.files.add(&path, seen, None);
            }
        }
        survey.state().files.forget_superseded(clock::now());
    }

    fn root(&mut self, root: &Name, workspace: &Name) {
        let is_repository = content::metadata(&path::join(root, b".git")).is_some();
        let tracking = match is_repository.then(|| Repository::open(root)).transpose() {
            Ok(opened) => opened.map(|repository| {
                let head = repository.head();
                Tracking { index: Index::read(&repository, head), repository, head }
            }),
            Err(error) => {
                return self
                    .survey
                    .state()
                    .skip(root, format!("its repository cannot be read: {}", error.message()));
            }
        };
        if let Some(Tracking { repository, head, .. }) = &tracking {
            if head.is_some_and(|head| {
                repository.git.find_commit(head).and_then(|own| own.tree()).is_err()
            }) {
                return self.survey.state().skip(root, "its latest commit cannot be read");
            }
            let (seen, tips) = (clock::now(), Refs::read(repository));
            self.survey
                .state()
                .refs
                .entry(repository.common_folder())
                .or_default()
                .note(tips, seen);
        }
        let head = tracking.as_ref().and_then(|own| own.head);
        {
            let mut state = self.survey.state();
            let known = state.roots.entry(root.clone()).or_default();
            (known.workspace, known.is_repository, known.head) =
                (workspace.clone(), is_repository, head);
        }
        self.walk(root, tracking.as_ref(), None);
        self.read_all(root, tracking.as_ref());
        if let Some(known) = self.survey.state().roots.get_mut(root) {
            known.ignored = std::mem::take(&mut self.ignored);
            known.known_since = known.known_since.or((!self.is_cut).then(clock::now));
        }
    }

    /// Looks at what a call names: files, and with `Some` the folders that it would remove.
    #[expect(clippy::option_option, reason = "a removal may be narrowed by a glob")]
    pub fn named(survey: &'a Survey, paths: &[(Name, Option<Option<String>>)]) {
        let mut scan = Self::new(survey, None);
        let mut tracking: Option<Tracking> = None;
        for (path, removal) in paths {
            let Some(metadata) = content::metadata(path) else { continue };
            if metadata.is_dir() && removal.is_none()
                || !(metadata.is_dir() || metadata.is_file() || metadata.is_symlink())
            {
                continue;
            }
            scan.workspace = survey.state().root_of(path).map(|(_, root)| root.workspace.clone());
            let mut roots = vec![path.clone()];
            while let Some(start) = roots.pop() {
                let root = repository::root_above(&start);
                if tracking.as_ref().map(|own| &own.repository.root) != root.as_ref() {
                    let repository = root.and_then(|root| Repository::open(&root).ok());
                    tracking = repository.map(|repository| Tracking {
                        head: repository.head(),
                        repository,
                        index: None,
                    });
                }
                let only = removal.clone().flatten().filter(|_| start == *path).map(Glob::new);
                if !metadata.is_dir() {
                    let is_ignored =
                        tracking.as_ref().is_some_and(|own| own.repository.ignores(path, false));
                    scan.file(path, &metadata, tracking.as_ref(), Some(is_ignored));
                } else if scan.may_enter(&start, tracking.as_ref()) {
                    scan.walk(&start, tracking.as_ref(), only.as_ref());
                }
                scan.read_all(&start, tracking.as_ref());
                roots.append(&mut scan.nested);
            }
        }
    }

    fn may_enter(&self, folder: &Name, tracking: Option<&Tracking>) -> bool {
        path::file_name(folder) != b".git"
            && (tracking.is_some_and(|own| own.entry(folder).is_some())
                || !self.rules.is_generated(folder, self.workspace.as_ref()))
    }

    fn walk(&mut self, start: &Name, tracking: Option<&Tracking>, only: Option<&Glob>) {
        let is_wanted = |path: &Name, is_folder: bool| {
            let (Some(only), Some(inside)) = (only, path::below(start, path)) else { return true };
            let depth = |path: &[u8]| path::components(path).count();
            let may_hold =
                only.source().contains("**") || depth(inside) < depth(only.source().as_bytes());
            (is_folder && may_hold) || path::ancestors(inside).any(|above| only.matches(above))
        };
        let mut folders = vec![(start.clone(), false)];
        // What is ignored comes last, since it may be vast and is seldom worth much.
        let mut ignored_folders = Vec::new();
        while let Some((folder, is_ignored)) = folders.pop().or_else(|| ignored_folders.pop()) {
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
                let Some(metadata) =
                    entry.metadata().ok().filter(|own| is_wanted(&path, own.is_dir()))
                else {
                    continue;
                };
                if !metadata.is_dir() {
                    self.file(&path, &metadata, tracking, is_ignored.then_some(true));
                } else if !self.may_enter(&path, tracking) {
                } else if content::metadata(&path::join(&path, b".git")).is_some() {
                    self.nested.push(path);
                } else if is_ignored {
                    ignored_folders.push((path, true));
                } else if tracking.is_some_and(|own| {
                    own.entry(&path).is_none() && own.repository.ignores(&path, true)
                }) {
                    self.ignored.insert(path.clone());
                    ignored_folders.push((path, true));
                } else {
                    folders.push((path, false));
                }
            }
        }
    }

    fn file(
        &mut self,
        path: &Name,
        metadata: &Metadata,
        tracking: Option<&Tracking>,
        is_ignored: Option<bool>,
    ) {
        if tracking.is_some_and(|own| own.vouches_for(path, metadata)) {
            return;
        }
        let (seen, stamp, workspace) =
            (clock::now(), Some(Stamp::of(metadata)), self.workspace.as_ref());
        let version = if let Some((base, false)) = tracking.and_then(|own| own.entry(path)) {
            Version { base: Some(base), what: Lost::Changes, ..Version::new(Stake::OnlyCopy) }
        } else {
            self.untracked += 1;
            if path::file_name(path) == b".git" || self.rules.is_generated(path, workspace) {
                return;
            }
            let is_listed = is_ignored.is_none()
                && tracking.is_some_and(|own| own.repository.ignores(path, false));
            self.ignored.extend(is_listed.then(|| path.clone()));
            let is_spare =
                (is_listed || is_ignored == Some(true)) && !self.rules.is_data(path, workspace);
            // Only what can be run is worth opening, to see whether it is compiled.
            if is_spare && metadata.mode() & 0o100 == 0 {
                return;
            }
            Version::new(if is_spare { Stake::Ignored } else { Stake::OnlyCopy })
        };
        let mut state = self.survey.state();
        if state.files.latest(path).is_some_and(|known| known.stamp == stamp) {
            return;
        }
        let version = Version { stamp, ..version };
        // Whether a tracked file has changed is not known until it is read.
        if version.base.is_none() && !state.files.add(path, seen, Some(version.clone())) {
            self.is_cut = true;
            return state.skip(
                &path::parent(path).unwrap_or_default().into(),
                "the survey has no room for more files",
            );
        }
        self.unread.push(Unread { path: path.clone(), metadata: metadata.clone(), seen, version });
    }

    /// A person's uncommitted changes come first, then small files, in case the allowance runs out.
    fn read_all(&mut self, start: &Name, tracking: Option<&Tracking>) {
        let mut unread = std::mem::take(&mut self.unread);
        unread.sort_by_key(|file| (file.version.base.is_none(), file.metadata.len()));
        for Unread { path, metadata, seen, mut version } in unread {
            if version.base.is_none() && self.workspace.is_some() && content::is_compiled(&path) {
                version = Version { stamp: version.stamp, ..Version::new(Stake::Generated) };
            } else if version.stake == Stake::OnlyCopy {
                let content = Content::read(&path, &metadata, &mut self.allowance);
                version = described(version, content.as_ref(), tracking.map(|own| &own.repository));
            }
            // If it changed while it was being read, what was read is neither the old nor the new.
            if content::metadata(&path).map(|now| Stamp::of(&now)) != version.stamp {
                self.is_cut |= version.base.is_some();
                continue;
            }
            let mut state = self.survey.state();
            if version.stake == Stake::OnlyCopy {
                state.add_news(
                    &path,
                    clock::of_wall_time(metadata.mtime(), metadata.mtime_nsec()).min(seen),
                );
            }
            if !state.files.add(&path, seen, Some(version)) {
                self.is_cut = true;
                state.skip(start, "the survey has no room for more files");
            }
        }
    }
}

/// Notes what the content is, and what it adds to the commit's. If nothing, the file is committed.
pub fn described(
    version: Version,
    content: Option<&Content>,
    repository: Option<&Repository>,
) -> Version {
    let Some(content) = content else { return version };
    let blob = content.id();
    let stored = || repository?.content(version.base?);
    let stored = (blob != version.base).then(stored).flatten();
    if let Some(base) = version.base
        && (blob == version.base || stored.as_ref().is_some_and(|own| content.is_checkout_of(own)))
    {
        return Version { stamp: version.stamp, blob, ..Version::committed(base) };
    }
    let nothing = Words::default();
    let base = stored.as_ref().and_then(Content::words).unwrap_or(&nothing);
    Version {
        blob,
        change: content.words().map(|words| Arc::new(Sample::of(words, base))),
        ..version
    }
}
