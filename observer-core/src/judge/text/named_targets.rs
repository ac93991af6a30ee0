//! The paths and hosts that some words name.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    ops::Bound,
};

use bstr::ByteSlice;
use hashbrown::HashSet;

use super::call_paths::CallPaths;
use crate::{name::Name, path};

const MAX_PATHS: usize = 64 * 1024;
const MAX_HOSTS: usize = 4096;
const MAX_PATH: usize = 4096;

/// How well the approver could see a path, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    /// The text computes it.
    Computed,
    Literal,
}

#[derive(Default)]
pub struct NamedTargets {
    paths: BTreeMap<Name, Visibility>,
    /// The folders that directly hold one of the paths.
    folders: HashSet<Name>,
    /// An address gets the web's port where the words give none.
    pub addresses: BTreeSet<SocketAddr>,
    /// Every word that could be a host's name, and those that a URL says are.
    host_words: HashSet<String>,
    pub url_hosts: BTreeSet<String>,
}

impl NamedTargets {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
            && self.addresses.is_empty()
            && self.host_words.is_empty()
            && self.url_hosts.is_empty()
    }

    pub fn add_real(&mut self, path: Name, visibility: Visibility) {
        // `/` is a separator or a root in too many commands to stand for every file.
        if self.paths.len() < MAX_PATHS && path.len() > 1 {
            self.folders.extend(path::parent(&path).map(Name::from));
            let best = self.paths.entry(path).or_insert(visibility);
            *best = visibility.max(*best);
        }
    }

    pub fn add_literal(&mut self, folder: Option<&Name>, text: &[u8], paths: &CallPaths) {
        let folder =
            if text.starts_with(b"/") { Some(&b"/"[..]) } else { folder.map(|folder| &**folder) };
        if let Some(folder) =
            folder.filter(|_| text.len() <= MAX_PATH && self.paths.len() < MAX_PATHS)
        {
            for path in paths.meanings(&path::join(folder, text)) {
                self.add_real(path, Visibility::Literal);
            }
        }
    }

    pub fn add_hosts(&mut self, text: &[u8]) {
        let is_separator = |byte: &u8| !byte.is_ascii_hexdigit() && !matches!(byte, b'.' | b':');
        for token in text.split(is_separator).filter_map(|token| token.to_str().ok()) {
            let token = token.strip_suffix(':').unwrap_or(token);
            let address =
                token.parse().or_else(|_| token.parse().map(|host| SocketAddr::new(host, 80)));
            self.addresses.extend(
                address.map(|address| SocketAddr::new(address.ip().to_canonical(), address.port())),
            );
        }
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
        let name = |word: &[u8]| word.to_str_lossy().trim_end_matches('.').to_ascii_lowercase();
        let urls = text
            .find_iter("://")
            .take(MAX_HOSTS)
            .map(|at| &text[at + 3..text.len().min(at + MAX_PATH)]);
        let authorities = urls.filter_map(|rest| {
            rest.split(|byte| b"/?# '\"\n".contains(byte)).next()?.rsplit_str("@").next()
        });
        let url_hosts: Vec<_> = authorities
            .filter_map(|authority| authority.split(|byte| !is_in_name(byte)).next())
            .map(name)
            .collect();
        // In a URL, only the host names one: its path and its user do not.
        let words = text
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.contains_str("://"))
            .flat_map(|word| word.split(|byte| !is_in_name(byte)));
        let words =
            words.filter(|word| (1..256).contains(&word.len())).map(name).chain(url_hosts.clone());
        self.host_words.extend(words.take(MAX_HOSTS.saturating_sub(self.host_words.len())));
        let is_name = |host: &String| {
            host.bytes().any(|byte| byte.is_ascii_alphabetic()) && host != "localhost"
        };
        self.url_hosts.extend(
            url_hosts
                .into_iter()
                .filter(is_name)
                .take(MAX_HOSTS.saturating_sub(self.url_hosts.len())),
        );
    }

    /// Adds what stands literally in code. Outside a shell, only a quoted string can be a path.
    pub fn add_code(
        &mut self,
        code: &[u8],
        is_shell: bool,
        folder: Option<&Name>,
        paths: &CallPaths,
    ) {
        self.add_hosts(code);
        let workspace = folder.and_then(|folder| paths.workspace_at(folder));
        let home = paths.call.home(&paths.agent.home);
        for token in code_paths(code, is_shell) {
            let token = match token.strip_prefix(b"~/") {
                Some(rest) => path::join(home, rest),
                None => token.into(),
            };
            // "/" and "." are common in code that means no folder by them.
            let path = path::join(folder.map_or(b"/", |folder| folder), &token);
            let mut vast = [home].into_iter().chain(workspace).chain(folder);
            if path.len() > 1 && !vast.any(|folder| path::is_within(&path, folder)) {
                self.add_literal(folder, &token, paths);
            }
        }
    }

    /// The nearest named path at or above `path`, among those seen best.
    pub fn covering<'a>(&self, path: &'a [u8]) -> Option<(&'a [u8], Visibility)> {
        let named = path::ancestors(path).filter_map(|path| Some((path, *self.paths.get(path)?)));
        named.max_by_key(|(path, visibility)| (*visibility, path.len()))
    }

    pub fn has(&self, path: &[u8]) -> bool {
        self.paths.contains_key(path)
    }

    pub fn has_host(&self, host: IpAddr, names: &[String]) -> bool {
        names.iter().any(|name| self.host_words.contains(name))
            || self
                .addresses
                .range(SocketAddr::new(host, 0)..=SocketAddr::new(host, u16::MAX))
                .next()
                .is_some()
    }

    /// Whether `path` is a named one with an ending added or taken off, as a backup or a packed form is.
    pub fn have_variant(&self, path: &[u8]) -> bool {
        let folder = path.len() - path::file_name(path).len();
        let mut stems = (folder + 1..path.len()).filter(|&end| matches!(path[end], b'.' | b'~'));
        stems.any(|end| self.paths.get(&path[..end]) == Some(&Visibility::Literal))
            || self.begin_with(&[path, b"."].concat())
    }

    fn begin_with(&self, start: &[u8]) -> bool {
        let mut after = self.paths.range::<[u8], _>((Bound::Included(start), Bound::Unbounded));
        after.next().is_some_and(|(path, _)| path.starts_with(start))
    }

    pub fn lie_below(&self, folder: &[u8]) -> bool {
        self.begin_with(&[folder, b"/"].concat())
    }

    pub fn lie_beside(&self, path: &[u8]) -> bool {
        path::parent(path).is_some_and(|folder| self.folders.contains(folder))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Name> {
        self.paths.keys()
    }
}

fn code_paths(code: &[u8], is_shell: bool) -> Vec<&[u8]> {
    let is_quote = |byte: &u8| b"'\"`".contains(byte);
    let is_break = |byte: &u8| byte.is_ascii_whitespace() || b";&|<>()=,\\".contains(byte);
    let mut tokens = Vec::new();
    for line in code.lines() {
        for (index, piece) in line.split(is_quote).enumerate() {
            let is_quoted = index % 2 == 1;
            tokens.extend(is_quoted.then_some(piece));
            if is_quoted || is_shell {
                tokens.extend(piece.split(is_break));
            }
        }
    }
    tokens.retain(|token| !token.is_empty());
    tokens
}
