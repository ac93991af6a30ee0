//! A path in a rule. It covers what it matches and everything beneath.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, slice, sync::OnceLock};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use super::{
    clue::Clue,
    landmark::{self, Spelling, WILDCARDS},
    program::matches_name,
};
use crate::{name::Name, path, record::Agent};

const PLACES: [&str; 10] = [
    "home",
    "temp",
    "config",
    "state",
    "agent_home",
    "agent_code",
    "project",
    "ssh_agent",
    "observer",
    "observer_socket",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    source: String,
    anchor: Anchor,
    /// The folders after the anchor, up to the first with a wildcard.
    stem: String,
    rest: Vec<Glob>,
    /// Every path that it matches has one of these, wherever its anchor is. `None` if that cannot be said.
    pub any_of: Option<Vec<Clue>>,
    matcher: OnceLock<GlobSet>,
}

#[derive(Clone, Debug, PartialEq)]
enum Anchor {
    Root,
    /// A Unix socket in the abstract namespace.
    Abstract,
    Workspace,
    Cwd,
    Place(&'static str),
}

/// What the anchors stand for.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub agent: &'a Agent,
    pub workspace: Option<&'a Name>,
    pub cwd: Option<&'a Name>,
}

impl<'a> Scope<'a> {
    pub fn of(agent: &'a Agent) -> Self {
        Self { agent, workspace: None, cwd: None }
    }

    pub fn place(&self, name: &str) -> &'a [Name] {
        self.agent.places.get(name).map_or(&[], Vec::as_slice)
    }

    /// The most specific place wins: a home under `/tmp` is not temp.
    fn claims_from(&self, temp: &[u8], path: &[u8]) -> bool {
        let mut places =
            self.place("home").iter().chain(self.place("agent_home")).chain(self.workspace);
        places.any(|place| place.len() > temp.len() && path::is_within(place, path))
    }
}

impl Pattern {
    /// Matches `path` as it stands, whatever characters it has.
    pub fn exactly(path: &[u8]) -> Option<Self> {
        Self::around_gaps([path])
    }

    /// Matches these pieces as they stand, with any part of a name between each two.
    pub fn around_gaps<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Option<Self> {
        pieces.into_iter().map(Self::escaped).collect::<Vec<_>>().join("*").try_into().ok()
    }

    fn escaped(path: &[u8]) -> String {
        let mut source = String::new();
        for chunk in path.utf8_chunks() {
            for character in chunk.valid().chars() {
                // The pattern is printed, so what a terminal would act on or hide becomes wildcards.
                if crate::name::is_hidden(character) {
                    source.extend(std::iter::repeat_n('?', character.len_utf8()));
                    continue;
                }
                if WILDCARDS.contains(&character) || matches!(character, ']' | '}') {
                    source.push('\\');
                }
                source.push(character);
            }
            source.extend(chunk.invalid().iter().map(|_| '?'));
        }
        source
    }

    fn roots<'a>(&self, scope: &Scope<'a>) -> impl Iterator<Item = &'a [u8]> {
        let folders = match self.anchor {
            Anchor::Root | Anchor::Abstract => &[],
            Anchor::Workspace => scope.workspace.map_or(&[][..], slice::from_ref),
            Anchor::Cwd => scope.cwd.map_or(&[][..], slice::from_ref),
            Anchor::Place(name) => scope.place(name),
        };
        folders
            .iter()
            .map(|folder| &**folder)
            .chain((self.anchor == Anchor::Root).then_some(&b"/"[..]))
    }

    /// The literal paths that it begins with.
    pub fn stems(&self, scope: &Scope) -> impl Iterator<Item = Name> {
        self.roots(scope).map(|root| path::join(root, self.stem.as_bytes()))
    }

    /// A place that depends on the process may be anywhere.
    pub fn spellings(&self, scope: &Scope) -> Vec<Spelling> {
        let inside = split_anchor(&self.source).map_or("", |(_, inside)| inside);
        let choices = landmark::without_braces(inside);
        if self.moves() {
            return choices.iter().map(|own| Spelling::new(b"/", &format!("**/{own}"))).collect();
        }
        let of_root = |root| choices.iter().map(move |own| Spelling::new(root, own));
        self.roots(scope).flat_map(of_root).collect()
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether the place that the pattern covers depends on the process.
    pub fn moves(&self) -> bool {
        matches!(self.anchor, Anchor::Workspace | Anchor::Cwd)
    }

    /// Every path that it matches has one of these. `None` if that cannot be said.
    pub fn clues(&self, scope: &Scope) -> Option<Vec<Clue>> {
        self.any_of.clone().or_else(|| match self.anchor {
            Anchor::Place(_) => self.roots(scope).map(clue_of_last_name).collect(),
            _ => None,
        })
    }

    /// False if no path with just these clues can match.
    pub fn may_match_by(&self, clues: &[Clue]) -> bool {
        self.any_of.as_ref().is_none_or(|own| clues.iter().any(|clue| own.contains(clue)))
    }

    pub fn matches(&self, path: &[u8], scope: &Scope) -> bool {
        if self.anchor == Anchor::Abstract {
            return matches_name(&self.source, path);
        }
        self.roots(scope).any(|root| {
            path::below(root, path).is_some_and(|inside| self.matches_inside(inside))
                && !(self.anchor == Anchor::Place("temp") && scope.claims_from(root, path))
        })
    }

    /// A test by clues, which is far cheaper than the glob and rules out most paths.
    fn may_match(&self, inside: &[u8]) -> bool {
        let Some(clues) = &self.any_of else { return true };
        let mut has_clue = false;
        Clue::each_in(inside, |clue| has_clue |= clues.contains(&clue));
        has_clue
    }

    fn matches_inside(&self, inside: &[u8]) -> bool {
        let rest = if self.stem.is_empty() {
            Some(inside)
        } else {
            path::below(self.stem.as_bytes(), inside)
        };
        let Some(rest) = rest else { return false };
        let compile = || {
            let mut set = GlobSetBuilder::new();
            self.rest.iter().for_each(|glob| _ = set.add(glob.clone()));
            set.build().unwrap_or_default()
        };
        self.rest.is_empty()
            || (!rest.is_empty()
                && self.may_match(inside)
                && self.matcher.get_or_init(compile).is_match(OsStr::from_bytes(rest)))
    }
}

fn clue_of_last_name(path: &[u8]) -> Option<Clue> {
    path::components(path).next_back().map(Clue::of_name)
}

fn split_anchor(source: &str) -> Result<(Anchor, &str), String> {
    let (first, rest) = source.split_once('/').unwrap_or((source, ""));
    let place = PLACES.iter().find(|place| first == format!("{{{place}}}"));
    match (first, place) {
        (_, Some(place)) => Ok((Anchor::Place(place), rest)),
        ("~" | "$HOME" | "${HOME}", _) => Ok((Anchor::Place("home"), rest)),
        ("{workspace}", _) => Ok((Anchor::Workspace, rest)),
        ("{cwd}", _) => Ok((Anchor::Cwd, rest)),
        ("**", _) => Ok((Anchor::Root, source)),
        ("", _) if !source.is_empty() => Ok((Anchor::Root, rest)),
        _ if first.starts_with('@') => Ok((Anchor::Abstract, "")),
        _ => Err(format!(
            "the path `{source}` must begin with /, ~/, **/, {{workspace}}/, {{cwd}}/ or one of {{{}}}",
            PLACES.join("}, {")
        )),
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let (anchor, inside) = split_anchor(&source)?;
        let mut parts: Vec<_> =
            inside.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if parts.contains(&"..") {
            return Err(format!("the path `{source}` has `..` in it: write where it leads"));
        }
        parts.pop_if(|last| *last == "**");
        let (stem, rest) =
            parts.split_at(parts.iter().take_while(|part| !part.contains(WILDCARDS)).count());
        let (stem, rest) = (stem.join("/"), rest.join("/"));
        let any_of =
            Clue::of_glob(&rest).or(clue_of_last_name(stem.as_bytes()).map(|own| vec![own]));
        let globs = if rest.is_empty() { vec![] } else { vec![format!("{rest}/**"), rest] };
        let build = |glob: &String| GlobBuilder::new(glob).literal_separator(true).build();
        let rest = globs.iter().map(build).collect::<Result<_, _>>();
        let rest = rest.map_err(|error| format!("the path `{source}` has {}", error.kind()))?;
        Ok(Self { source, anchor, stem, rest, any_of, matcher: OnceLock::new() })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}
