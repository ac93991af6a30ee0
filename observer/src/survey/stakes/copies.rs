//! What the conversation has made, in which a file that it then destroyed may live on.

use std::{collections::VecDeque, fs::Metadata};

use hashbrown::HashMap;
use observer_core::{
    changes::{Doer, Made},
    name::Name,
    path,
    record::CallNumber,
};

use super::{
    content::{self, Allowance, Content},
    files::Version,
};

const MAX_MADE: usize = 100_000;
const MAX_PACKS: usize = 256;
/// So many of the latest files are searched for an edited copy, or a patch, of each of so many files.
const LATEST: usize = 32;
const MAX_SEARCHES: usize = 256;
const NEARLY_ALL: usize = 90;

#[derive(Default)]
pub struct Copies {
    files: VecDeque<(Name, Doer, Option<CallNumber>)>,
    packs: VecDeque<(Vec<Name>, Option<CallNumber>)>,
}

/// Those of them that are still there, looked up once for a whole question.
#[derive(Default)]
pub struct Found {
    files: Vec<(Name, Doer, Option<CallNumber>, Metadata)>,
    by_size: HashMap<u64, Vec<usize>>,
    by_name: HashMap<Name, Vec<usize>>,
    packs: Vec<(Vec<Name>, Vec<Name>)>,
    latest: Option<Vec<(Name, Content)>>,
    searches: usize,
}

impl Copies {
    pub fn add(&mut self, made: Vec<Made>) {
        for made in made {
            match made {
                Made::File { path, by, call } => self.files.push_back((path, by, call)),
                Made::Pack { operands, call } => self.packs.push_back((operands, call)),
            }
        }
        self.files.drain(..self.files.len().saturating_sub(MAX_MADE));
        self.packs.drain(..self.packs.len().saturating_sub(MAX_PACKS));
    }

    pub fn find(&mut self) -> Found {
        let (mut found, mut seen) = (Found::default(), hashbrown::HashSet::new());
        for (path, by, call) in self.files.iter().rev().filter(|(path, ..)| seen.insert(path)) {
            if let Some(metadata) =
                content::metadata(path).filter(|own| !own.is_dir() && own.len() > 0)
            {
                found.by_size.entry(metadata.len()).or_default().push(found.files.len());
                found
                    .by_name
                    .entry(path::file_name(path).into())
                    .or_default()
                    .push(found.files.len());
                found.files.push((path.clone(), *by, *call, metadata));
            }
        }
        drop(seen);
        self.files = found
            .files
            .iter()
            .rev()
            .map(|(path, by, call, _)| (path.clone(), *by, *call))
            .collect();
        for (operands, call) in &self.packs {
            let made_by = |doer| {
                let own =
                    found.files.iter().filter(|(_, by, made_in, _)| (*by, made_in) == (doer, call));
                Some(own.map(|(path, ..)| path.clone()).collect::<Vec<_>>())
                    .filter(|own| !own.is_empty())
            };
            // A packer that writes to its output leaves the making of the file to the shell.
            let archives = made_by(Doer::Packer).or_else(|| made_by(Doer::Shell));
            found.packs.extend(archives.map(|archives| (operands.clone(), archives)));
        }
        found
    }
}

impl Found {
    /// The files that hold what `path` held, and whether that is as a plain copy.
    pub fn holders(
        &mut self,
        path: &Name,
        version: &Version,
        allowance: &mut Allowance,
    ) -> Option<(Vec<Name>, bool)> {
        let copy = self.exact_copy(path, version, allowance).map(|copy| (vec![copy], true));
        copy.or_else(|| {
            self.archives(path)
                .or_else(|| Some(vec![self.edited_copy(path, version, allowance)?]))
                .map(|own| (own, false))
        })
    }

    fn exact_copy(
        &self,
        path: &Name,
        version: &Version,
        allowance: &mut Allowance,
    ) -> Option<Name> {
        let candidates = match version.size() {
            Some(size) => self.by_size.get(&size),
            None => self.by_name.get(path::file_name(path)),
        };
        let mut files: Vec<_> =
            candidates?.iter().map(|at| &self.files[*at]).filter(|own| own.0 != *path).collect();
        let has_name = |copy: &Name| path::file_name(copy).starts_with(path::file_name(path));
        files.sort_by_key(|own| !has_name(&own.0));
        let is_copy = |(copy, by, _, metadata): &&(Name, Doer, _, Metadata)| match version.blob {
            Some(_) => {
                Content::read(copy, metadata, allowance).is_some_and(|own| own.id() == version.blob)
            }
            // Its content was never read, so only a copier's word for it will do.
            None => *by == Doer::Copier && has_name(copy),
        };
        files.into_iter().take(LATEST).find(is_copy).map(|own| own.0.clone())
    }

    fn archives(&self, path: &Name) -> Option<Vec<Name>> {
        self.packs.iter().find_map(|(operands, made)| {
            let variant =
                |own: &&Name| own.strip_prefix(&**path).is_some_and(|rest| rest.starts_with(b"."));
            let is_inside = operands.iter().any(|operand| path::is_within(operand, path));
            // One that made many files was unpacking, and a folder among its operands was where to.
            let is_source = operands.contains(path) || (is_inside && made.len() <= 2);
            match made.iter().take(MAX_MADE).filter(|_| is_inside).find(variant) {
                Some(packed) => Some(vec![packed.clone()]),
                None => (is_source && !made.contains(path)).then(|| made.clone()),
            }
        })
    }

    fn edited_copy(
        &mut self,
        path: &Name,
        version: &Version,
        allowance: &mut Allowance,
    ) -> Option<Name> {
        let change = version.change.as_ref().filter(|_| self.searches < MAX_SEARCHES)?;
        self.searches += 1;
        let read = |(path, .., metadata): &(Name, _, _, Metadata)| {
            Some((path.clone(), Content::read(path, metadata, allowance)?))
        };
        let latest = self
            .latest
            .get_or_insert_with(|| self.files.iter().take(LATEST).filter_map(read).collect());
        let holds = |content: &Content| {
            let is_patch = content.bytes.starts_with(b"diff ")
                && bstr::ByteSlice::contains_str(&*content.bytes, path::file_name(path));
            content.words().is_some_and(|words| {
                // A few words could be in any file.
                (change.total >= LATEST && change.percent_in(words) >= Some(NEARLY_ALL))
                    || (is_patch && change.is_in_patch(words))
            })
        };
        latest
            .iter()
            .find(|(copy, content)| copy != path && holds(content))
            .map(|(copy, _)| copy.clone())
    }
}
