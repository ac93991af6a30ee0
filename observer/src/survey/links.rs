//! Follows the symbolic links in a path.

use std::fs;

use hashbrown::HashSet;
use observer_core::{name::Name, path, record::Links};

/// Here links lead to something different for each process that follows them.
const RELATIVE_TO_READER: [&[u8]; 5] =
    [b"/proc", b"/dev/fd", b"/dev/stdin", b"/dev/stdout", b"/dev/stderr"];

/// The end of the path need not exist yet.
pub fn real(path: &Name) -> Name {
    path.as_path().canonicalize().map_or_else(|_| follow(path, &mut Links::default()), Name::of)
}

/// Notes each link that the kernel would follow on the way to `path`. Returns where that leads,
/// which need not exist.
pub fn follow(path: &[u8], links: &mut Links) -> Name {
    follow_past(path, links, &mut HashSet::new())
}

/// The links on the way to all of these. The folders that they share are looked at once.
pub fn on_the_way_to(paths: &[Name]) -> Links {
    let (mut links, mut plain) = (Links::new(), HashSet::new());
    for path in paths {
        follow_past(path, &mut links, &mut plain);
    }
    links
}

/// `plain` has the paths that are known to be no links.
fn follow_past(path: &[u8], links: &mut Links, plain: &mut HashSet<Name>) -> Name {
    let (mut at, mut is_real) = (Vec::new(), true);
    for component in path::components(path) {
        path::push(&mut at, component);
        is_real &= !RELATIVE_TO_READER.contains(&&*at);
        if !is_real || plain.contains(&*at) {
            continue;
        }
        let location = Name::from(&*at);
        match fs::symlink_metadata(location.as_path()) {
            Ok(metadata) if !metadata.is_symlink() => _ = plain.insert(location),
            Ok(_) if let Ok(target) = location.as_path().canonicalize().map(Name::of) => {
                at = target.strip_suffix(b"/").unwrap_or(&target).to_vec();
                links.insert(location, target);
            }
            _ => is_real = false,
        }
    }
    path::finish(at)
}
