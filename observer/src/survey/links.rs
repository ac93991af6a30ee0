//! Follows the symbolic links in a path.

use std::fs;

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
    let (mut at, mut is_real) = (Vec::new(), true);
    for component in path::components(path) {
        path::push(&mut at, component);
        is_real &= !RELATIVE_TO_READER.contains(&&*at);
        if !is_real {
            continue;
        }
        let location = Name::from(&*at);
        match fs::symlink_metadata(location.as_path()) {
            Ok(metadata) if !metadata.is_symlink() => {}
            Ok(_) if let Ok(target) = location.as_path().canonicalize().map(Name::of) => {
                at = target.strip_suffix(b"/").unwrap_or(&target).to_vec();
                links.insert(location, target);
            }
            _ => is_real = false,
        }
    }
    path::finish(at)
}
