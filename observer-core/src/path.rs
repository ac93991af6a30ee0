//! Absolute paths as bytes. Nothing here looks at the file system.

use std::iter;

use bstr::ByteSlice;

use crate::name::Name;

#[inline]
pub fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"."))
}

/// Appends one component, or climbs for `..`. The root is the empty vector.
#[inline]
pub fn push(path: &mut Vec<u8>, component: &[u8]) {
    if component == b".." {
        path.truncate(path.rfind_byte(b'/').unwrap_or(0));
    } else {
        path.push(b'/');
        path.extend_from_slice(component);
    }
}

/// Ends a path that was built with [`push`].
pub fn finish(path: Vec<u8>) -> Name {
    if path.is_empty() { "/".into() } else { path.into() }
}

/// `text` as seen from `folder`, with no `.`, `..` or doubled slash.
pub fn join(folder: &[u8], text: &[u8]) -> Name {
    let start = if text.starts_with(b"/") { &[] } else { folder };
    let mut path = Vec::with_capacity(start.len() + text.len() + 1);
    components(start).chain(components(text)).for_each(|part| push(&mut path, part));
    finish(path)
}

#[inline]
pub fn file_name(path: &[u8]) -> &[u8] {
    components(path).next_back().unwrap_or_default()
}

#[inline]
pub fn parent(path: &[u8]) -> Option<&[u8]> {
    let slash = path.iter().rposition(|&byte| byte == b'/').filter(|_| path.len() > 1)?;
    Some(&path[..slash.max(1)])
}

/// The path, then each folder above it.
#[inline]
pub fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::successors(Some(path), |path| parent(path))
}

/// What is left of `path` inside `folder`: empty for the folder itself.
#[inline]
pub fn below<'a>(folder: &[u8], path: &'a [u8]) -> Option<&'a [u8]> {
    let folder = folder.strip_suffix(b"/").unwrap_or(folder);
    // The byte where the folder would end rules out most paths, with no comparison.
    match path.split_at_checked(folder.len())? {
        (start, rest @ [] | [b'/', rest @ ..]) => (start == folder).then_some(rest),
        _ => None,
    }
}

#[inline]
pub fn is_within(folder: &[u8], path: &[u8]) -> bool {
    below(folder, path).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_normalises() {
        for (text, joined) in
            [("b/./c//", "/a/b/c"), ("../../..", "/"), ("/x/../y", "/y"), ("", "/a")]
        {
            assert_eq!(join(b"/a", text.as_bytes()), joined.into());
        }
    }

    #[test]
    fn containment_is_by_whole_components() {
        assert!(is_within(b"/a", b"/a/b") && is_within(b"/a", b"/a") && is_within(b"/", b"/a"));
        assert!(!is_within(b"/a", b"/ab"));
        assert_eq!(ancestors(b"/a/b").collect::<Vec<_>>(), [&b"/a/b"[..], b"/a", b"/"]);
    }
}
