//! The names by which the kernel can tell the files of a pattern, without their whole paths.

use crate::{name::Name, path};

const MAX_SPELLINGS: usize = 1024;
pub(super) const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];
/// The kernel compares this much of a name, or else the first or last four bytes of a file's.
const COMPARED: usize = 8;
const LEAST: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Landmark {
    /// The file or a folder near above it has this name, and perhaps lies in a folder of that one.
    Named(Name, Option<Name>),
    FileBegins([u8; LEAST]),
    FileEnds([u8; LEAST]),
}

/// One of a pattern's choices: a literal path, and a glob on what lies beneath.
pub struct Spelling {
    pub stem: Name,
    pub glob: String,
}

/// The glob once for each choice that its braces offer.
pub(super) fn without_braces(glob: &str) -> Vec<String> {
    let (mut done, mut open) = (Vec::new(), vec![glob.to_owned()]);
    while let Some(glob) = open.pop().filter(|_| done.len() + open.len() < MAX_SPELLINGS) {
        let innermost =
            glob.split_once('}').and_then(|(own, after)| Some((own.rsplit_once('{')?, after)));
        match innermost {
            Some(((before, choices), after)) => {
                open.extend(choices.split(',').map(|choice| [before, choice, after].concat()));
            }
            None => done.push(glob),
        }
    }
    done
}

impl Spelling {
    pub fn new(root: &[u8], inside: &str) -> Self {
        let end =
            inside.find(WILDCARDS).map_or(inside.len(), |at| inside[..at].rfind('/').unwrap_or(0));
        let (stem, glob) = inside.split_at(end);
        Self { stem: path::join(root, stem.as_bytes()), glob: glob.trim_start_matches('/').into() }
    }

    /// A home may be the root of a file system, so nothing is asked of its name.
    pub fn landmark(&self, home: &[u8]) -> Option<Landmark> {
        let of_glob = |name: &'_ str| match name.find(WILDCARDS) {
            Some(at) => (at >= COMPARED).then(|| Name::from(&name[..at])),
            None => Some(name.into()),
        };
        let globs: Vec<_> = self.glob.split('/').filter(|name| !name.is_empty()).collect();
        let literal =
            path::below(home, &self.stem).filter(|rest| !rest.is_empty() || !globs.is_empty());
        let names = path::components(literal.unwrap_or(&self.stem)).map(|name| Some(name.into()));
        let mut names: Vec<_> = names.chain(globs.iter().map(|name| of_glob(name))).collect();
        if let Some(name) = names.pop()? {
            return Some(Landmark::Named(name, names.pop().flatten()));
        }
        let last = globs.last()?;
        let start = last.split(WILDCARDS).next().and_then(|own| own.as_bytes().first_chunk());
        let end = last.rsplit(['*', '?', ']']).next().and_then(|own| own.as_bytes().last_chunk());
        let of_file =
            start.copied().map(Landmark::FileBegins).or(end.copied().map(Landmark::FileEnds));
        of_file.or_else(|| Some(Landmark::Named(names.into_iter().flatten().next_back()?, None)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_known_by_its_last_telling_name() {
        let named = |name: &str, folder: Option<&str>| {
            Some(Landmark::Named(name.into(), folder.map(Name::from)))
        };
        for (inside, expected) in [
            (".ssh", named(".ssh", None)),
            (".aws/credentials", named("credentials", Some(".aws"))),
            ("**/logins.json", named("logins.json", None)),
            ("ssh/ssh_host_*_key", named("ssh_host_", Some("ssh"))),
            ("**/.env.*", Some(Landmark::FileBegins(*b".env"))),
            ("**/*.kdbx", Some(Landmark::FileEnds(*b"kdbx"))),
            ("keys/*/a?", named("keys", None)),
            ("**/a*", None),
        ] {
            assert_eq!(
                Spelling::new(b"/home/ada", inside).landmark(b"/home/ada"),
                expected,
                "{inside}"
            );
        }
    }

    #[test]
    fn braces_may_nest() {
        let mut all = without_braces("a/{b,c{d,e}}/{f,g}");
        all.sort();
        all.dedup();
        assert_eq!(all, ["a/b/f", "a/b/g", "a/cd/f", "a/cd/g", "a/ce/f", "a/ce/g"]);
    }
}
