//! Carries a plan out, and says what became of each of its tasks.

use std::{
    io::{Cursor, Read},
    mem,
};

use anyhow::{Context, Result, bail};
use hashbrown::{HashMap, HashSet};
use observer_core::{
    changes::split_at_git,
    kept::{Committed, Item, Source},
    name::Name,
    path,
};

use super::{
    bundles::Bundles,
    git::{self, Checkout, Repositories},
    plan::{Plan, Task},
    tree::{NewFile, Put, Tree},
};

/// No link's target is longer.
const MAX_TARGET: u64 = 4096;

pub struct Done {
    pub effect: u64,
    /// Where it was put. For a ref, the folder of its repository.
    pub path: Name,
    pub is_folder: bool,
    /// What a ref is called.
    pub name: Option<String>,
    pub result: Result<Put>,
}

/// A device and an inode, and when the file was modified: an inode may be held in two states.
type Twin = ((u64, u64), Option<(i64, i64)>);

struct Putting<'a> {
    bundles: &'a mut Bundles,
    tree: Tree,
    repositories: Repositories,
    is_dry: bool,
    /// The folder that holds it all, and the one that is to stand for it.
    elsewhere: Option<(Name, &'a Name)>,
    /// The repositories whose own folders come back.
    returning: HashSet<Name>,
    /// What a dry run would have made a folder of, where something else stands.
    pretended: HashSet<Name>,
    /// The first name of each file that had several.
    twins: HashMap<Twin, Name>,
}

fn exists(path: &Name) -> bool {
    path.as_path().symlink_metadata().is_ok()
}

fn has_head(history: &[u8]) -> bool {
    exists(&path::join(history, b"HEAD"))
}

/// The deepest folder that holds all the paths.
fn common_folder<'a>(paths: impl Iterator<Item = &'a Name>) -> Name {
    let common = paths.filter_map(|path| path::parent(path)).reduce(|common, other| {
        path::ancestors(common).find(|above| path::is_within(above, other)).unwrap_or(b"/")
    });
    common.unwrap_or(b"/").into()
}

/// With `to`, all goes into that folder, and nothing else changes. `step` is called after each task.
pub fn put_back(
    plan: &Plan,
    bundles: &mut Bundles,
    to: Option<&Name>,
    is_dry: bool,
    step: impl Fn(),
) -> Vec<Done> {
    let items = || plan.tasks.iter().map(|task| &task.item);
    let files = items().filter(|item| !matches!(item.source, Source::Ref { .. }));
    let mut putting = Putting {
        bundles,
        tree: Tree::new(is_dry),
        repositories: Repositories::default(),
        is_dry,
        elsewhere: to.map(|to| (common_folder(files.map(|item| &item.path)), to)),
        returning: items()
            .filter_map(|item| item.path.strip_suffix(b"/.git/HEAD"))
            .map(Name::from)
            .collect(),
        pretended: HashSet::new(),
        twins: HashMap::new(),
    };
    let mut cleared = Vec::new();
    for history in plan.histories.iter().filter(|_| to.is_none()) {
        cleared.extend(putting.make_way_for(history, plan));
    }
    if cleared.iter().any(|own| own.result.is_err()) {
        return cleared;
    }
    let (mut folders, rest): (Vec<_>, Vec<_>) =
        plan.tasks.iter().partition(|own| matches!(own.item.source, Source::Folder));
    folders.sort_by_key(|task| &task.item.path);
    let tasks = folders.iter().chain(&rest);
    let mut done: Vec<_> =
        tasks.filter_map(|task| putting.perform(task)).inspect(|_| step()).collect();
    for (task, done) in folders.iter().zip(&mut done).rev() {
        if let (Some(attributes), Ok(_)) = (task.item.attributes, &done.result)
            && let Err(error) = putting.tree.close_folder(&done.path, attributes.mode)
        {
            done.result = Err(error);
        }
    }
    cleared.into_iter().chain(done).collect()
}

impl Putting<'_> {
    fn place(&self, path: &Name) -> Name {
        let moved = self
            .elsewhere
            .as_ref()
            .and_then(|(common, to)| Some(path::join(to, path::below(common, path)?)));
        moved.unwrap_or_else(|| path.clone())
    }

    /// Two repositories' files do not mix, so one that was made since is set aside whole.
    fn make_way_for(&mut self, history: &Name, plan: &Plan) -> Option<Done> {
        let is_part = |task: &&Task| {
            matches!(task.item.source, Source::File { .. })
                && path::is_within(history, &task.item.path)
        };
        let parts: Vec<_> = plan.tasks.iter().filter(is_part).collect();
        let first = parts.first().filter(|first| !first.was_restored && has_head(history))?;
        // A run that was killed may have put it there.
        let tree = mem::replace(&mut self.tree, Tree::new(true));
        let is_ours =
            parts.iter().all(|own| matches!(self.kept(&own.item.path, own), Ok(Put::Same)));
        (self.tree, self.twins, self.repositories) =
            (tree, HashMap::new(), Repositories::default());
        if is_ours {
            return None;
        }
        let result = self.tree.clear(history).and_then(|put| {
            // Git needs these even empty, and the newer repository's stood in for them.
            let needed = [&b"objects"[..], b"refs"].map(|own| path::join(history, own));
            needed.iter().try_for_each(|own| self.tree.folder(own, None).map(drop)).map(|()| put)
        });
        self.pretended.extend(self.is_dry.then(|| history.clone()));
        Some(Done {
            effect: first.item.effect,
            path: history.clone(),
            is_folder: true,
            name: None,
            result,
        })
    }

    /// `None` if there turns out to be nothing to do.
    fn perform(&mut self, task: &Task) -> Option<Done> {
        let Item { effect, source, .. } = &task.item;
        let (mut path, mut name) = (self.place(&task.item.path), None);
        // Git removes files of its own, so a repository that stands again needs none of them.
        let stands = || exists(&path) || split_at_git(&path).is_some_and(|(own, _)| has_head(own));
        let is_later_work = task.was_restored && self.elsewhere.is_none() && stands();
        let result = match source {
            Source::Ref { holder, commit } => {
                path = task.item.path.clone();
                let put = self.reference(&path, holder, commit);
                name = Some(put.as_ref().map_or_else(
                    |_| format!("commit {}", Name::from(&**commit)),
                    |own| own.0.clone(),
                ));
                put.map(|(_, put)| put)
            }
            _ if is_later_work => Ok(Put::Left),
            _ if !self.pretended.is_empty()
                && path::ancestors(&path).any(|own| self.pretended.contains(own)) =>
            {
                Ok(Put::Made)
            }
            Source::Folder => self.folder(&path, task),
            Source::WorkTree(commit) => self.own_file(&path, task, commit).transpose()?,
            Source::Commit(committed) => self
                .committed(&path, task, committed)
                .and_then(|own| own.context("git no longer has it")),
            Source::File { .. } | Source::Link { .. } | Source::Missed(_) => self.kept(&path, task),
        };
        Some(Done {
            effect: *effect,
            path,
            is_folder: matches!(source, Source::Folder),
            name,
            result,
        })
    }

    fn folder(&mut self, path: &Name, task: &Task) -> Result<Put> {
        let put = self.tree.folder(path, task.item.attributes.map(|own| own.mode))?;
        self.pretended
            .extend((self.is_dry && matches!(put, Put::MadeBeside(_))).then(|| path.clone()));
        Ok(put)
    }

    fn kept(&mut self, path: &Name, Task { item, content, .. }: &Task) -> Result<Put> {
        let (content, size) = (self.bundles.content(*content)?, item.size());
        let is_held = &mut |bytes: &[u8]| self.repositories.holds(path, bytes);
        if matches!(item.source, Source::Link { .. }) {
            let mut target = Vec::new();
            content.take(size.min(MAX_TARGET)).read_to_end(&mut target)?;
            return self.tree.link(path, &target, is_held);
        }
        let shared = item.attributes.and_then(|own| Some((own.shared?, own.modified)));
        let twin = shared.and_then(|own| self.twins.get(&own));
        let new = NewFile { content, size, attributes: item.attributes, is_program: false, twin };
        let put = self.tree.file(path, new, is_held)?;
        self.twins.extend(shared.map(|own| (own, path.clone())));
        Ok(put)
    }

    /// A file that the conversation made, and may have committed.
    fn own_file(&mut self, path: &Name, task: &Task, commit: &str) -> Result<Option<Put>> {
        let origin = task.item.path.clone();
        let root = path::ancestors(&origin).find(|above| self.returning.contains(*above));
        let Some(root) =
            root.filter(|_| !self.is_dry && path.as_path().symlink_metadata().is_err())
        else {
            return Ok(None);
        };
        self.committed(
            path,
            task,
            &Committed {
                root: root.into(),
                commit: commit.into(),
                path: origin.clone(),
                is_verbatim: false,
            },
        )
    }

    /// `None` if the commit has no such file.
    fn committed(
        &mut self,
        path: &Name,
        task: &Task,
        committed: &Committed,
    ) -> Result<Option<Put>> {
        let is_returning = self.returning.contains(&committed.root);
        let root = if is_returning { self.place(&committed.root) } else { committed.root.clone() };
        let repository = match self.repositories.open(&root) {
            Err(_) if is_returning && self.is_dry => return Ok(Some(Put::Made)),
            opened => opened?,
        };
        let Some(Checkout { bytes, is_link, is_program }) = git::checkout(repository, committed)?
        else {
            return Ok(None);
        };
        let is_held = &mut |bytes: &[u8]| self.repositories.holds(path, bytes);
        if is_link {
            return self.tree.link(path, &bytes, is_held).map(Some);
        }
        let (size, attributes) = (bytes.len() as u64, task.item.attributes);
        let new =
            NewFile { content: &mut Cursor::new(bytes), size, attributes, is_program, twin: None };
        self.tree.file(path, new, is_held).map(Some)
    }

    fn reference(&mut self, root: &Name, holder: &Name, commit: &str) -> Result<(String, Put)> {
        if self.elsewhere.is_some() {
            bail!("a ref can come back only in its repository");
        }
        Tree::check_way(&path::join(root, b".git"))?;
        // Its objects may have come back since it was opened.
        self.repositories = Repositories::default();
        git::put_ref(self.repositories.open(root)?, holder, commit, self.is_dry)
    }
}
