//! What a repository can give back. It is read and written through libgit2, so nothing is run.

use std::fs;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use git2::{AttrCheckFlags, AttrValue, FileMode, ObjectType, Oid};
use observer_core::{kept::Committed, name::Name, path};

use super::tree::Put;
use crate::survey::{Repository, root_above};

/// A file as a checkout would make it.
pub struct Checkout {
    pub bytes: Vec<u8>,
    pub is_link: bool,
    pub is_program: bool,
}

/// Keeps the latest open, since the next file is likely in it too.
#[derive(Default)]
pub struct Repositories(Option<Repository>);

impl Repositories {
    pub fn open(&mut self, root: &Name) -> Result<&Repository> {
        let repository = match self.0.take().filter(|own| own.root == *root) {
            Some(own) => own,
            None => Repository::open(root)
                .ok()
                .with_context(|| format!("there is no repository in {root}"))?,
        };
        Ok(self.0.insert(repository))
    }

    /// Whether the latest commit has that very content at that path.
    pub fn holds(&mut self, path: &Name, content: &[u8]) -> bool {
        let repository = root_above(path).and_then(|root| self.open(&root).ok());
        let blob = repository.and_then(|own| own.blob(own.head()?, path));
        blob.is_some() && blob == Oid::hash_object(ObjectType::Blob, content).ok()
    }
}

/// `None` if the commit has no file there.
pub fn checkout(repository: &Repository, file: &Committed) -> Result<Option<Checkout>> {
    let inside = &path::below(&file.root, &file.path).unwrap_or_default().into();
    let git = &repository.git;
    let tree = git.revparse_single(&file.commit).and_then(|own| own.peel_to_tree());
    let entry = tree.ok().context("git no longer has its commit")?.get_path(Name::as_path(inside));
    let Some(entry) = entry.ok().filter(|own| own.kind() == Some(ObjectType::Blob)) else {
        return Ok(None);
    };
    let blob = git.find_blob(entry.id()).ok().context("git no longer has its content")?;
    let is = |mode: FileMode| entry.filemode() == i32::from(mode);
    let is_text = !(file.is_verbatim || is(FileMode::Link) || blob.is_binary());
    let bytes = match large_file(repository, blob.content()) {
        Some(file) => file?,
        None if is_text && wants_crlf(repository, inside) => {
            blob.content().replace("\r\n", "\n").replace("\n", "\r\n")
        }
        None => blob.content().into(),
    };
    Ok(Some(Checkout {
        bytes,
        is_link: is(FileMode::Link),
        is_program: is(FileMode::BlobExecutable),
    }))
}

/// What a pointer of Git LFS stands for, if the blob is one and the repository has that.
fn large_file(repository: &Repository, blob: &[u8]) -> Option<Result<Vec<u8>>> {
    let (_, rest) = blob.strip_prefix(b"version https://git-lfs")?.split_once_str("oid sha256:")?;
    let id = rest.get(..64).filter(|id| id.iter().all(u8::is_ascii_hexdigit))?.to_str().ok()?;
    let file =
        repository.git.commondir().join(format!("lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]));
    Some(fs::read(file).context("Git LFS has it, and `git lfs pull` fetches it"))
}

fn wants_crlf(repository: &Repository, inside: &Name) -> bool {
    let git = &repository.git;
    let attribute = |name| {
        AttrValue::from_string(
            git.get_attr(inside.as_path(), name, AttrCheckFlags::default()).ok().flatten(),
        )
    };
    match (attribute("text"), attribute("eol")) {
        (AttrValue::False, _) => false,
        (_, AttrValue::String(ending)) => ending == "crlf",
        _ => git.config().and_then(|own| own.get_bool("core.autocrlf")).unwrap_or(false),
    }
}

/// Makes a stash or a branch of the commit again. Returns what it is called, and what was done.
pub fn put_ref(
    repository: &Repository,
    holder: &Name,
    commit: &str,
    is_dry: bool,
) -> Result<(String, Put)> {
    let (git, short) = (&repository.git, commit.get(..12).unwrap_or(commit));
    let commit = Oid::from_str(commit).and_then(|id| git.find_commit(id));
    let commit = commit.ok().with_context(|| format!("git has removed commit {short}"))?;
    if **holder == *b"stash" {
        let is_there = repository.stashes().contains(&commit.id());
        if !is_there && !is_dry {
            git.reference_ensure_log("refs/stash")?;
            let message = commit.summary_bytes().unwrap_or_default().to_str_lossy();
            git.reference("refs/stash", commit.id(), true, &message)?;
        }
        return Ok((format!("the stash {short}"), if is_there { Put::Same } else { Put::Made }));
    }
    let spare = format!("restored-{short}");
    let own = holder.to_str().ok().filter(|name| *name != "reflog");
    // A branch that has its name now is later work, and may be checked out.
    for name in own.into_iter().chain([&*spare]) {
        let full = format!("refs/heads/{name}");
        let put = match git.refname_to_id(&full) {
            Ok(tip)
                if tip == commit.id() || git.graph_descendant_of(tip, commit.id()) == Ok(true) =>
            {
                Put::Same
            }
            Err(_)
                if is_dry
                    || git.reference(&full, commit.id(), false, "observer restore").is_ok() =>
            {
                Put::Made
            }
            _ => continue,
        };
        return Ok((format!("the branch {}", Name::from(name)), put));
    }
    bail!("no branch could be made for commit {short}")
}
