//! Mount tables, and which of a container's paths lead to this machine's files.

use std::{fs, io, sync::LazyLock};

use bstr::ByteSlice;
use observer_core::{name::Name, path, record::Effect};
use regex::bytes::{Captures, Regex};

use crate::system::process::{self, Entry};

struct Mount {
    device: Name,
    /// The mount shows this folder of the device, at `point`.
    root: Name,
    point: Name,
    file_system: Name,
}

/// An engine makes these file systems for a container, unless the same one is mounted outside.
const OWN_FILE_SYSTEMS: [&str; 10] = [
    "overlay", "tmpfs", "proc", "sysfs", "devpts", "mqueue", "cgroup", "cgroup2", "squashfs",
    "ramfs",
];

/// Each mount point of a container, with its folder on this machine if it has one.
pub struct Mounts(Vec<(Name, Option<Name>)>);

fn table(text: &[u8]) -> Vec<Mount> {
    static OCTAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\([0-3][0-7]{2})").expect("it is valid"));
    let byte =
        |escape: &Captures| [escape[1].iter().fold(0, |byte, digit| 8 * byte + (digit - b'0'))];
    let mount = |line: &[u8]| {
        let mut fields =
            line.split_str(" ").skip(2).map(|field| Name::from(&*OCTAL.replace_all(field, byte)));
        let (device, root, point) = (fields.next()?, fields.next()?, fields.next()?);
        let file_system = fields.skip_while(|field| &**field != b"-").nth(1)?;
        Some(Mount { device, root, point, file_system })
    };
    text.lines().filter_map(mount).collect()
}

pub struct Container {
    /// The container's oldest process. It vouches for the namespace, whose number is soon used
    /// again.
    pub(super) holder: u32,
    pub(super) mounts: Mounts,
}

impl Container {
    pub(super) fn find(namespace: u32, agent: u32) -> Option<Self> {
        let inside = Entry::all_that(|pid| process::mount_namespace(pid) == Some(namespace));
        let holder = inside.iter().min_by_key(|entry| entry.start)?.pid;
        Some(Self { holder, mounts: Mounts::read(holder, agent).ok()? })
    }

    /// Where a process outside finds what the container calls `path`.
    pub fn location_of(&self, path: &[u8]) -> Name {
        let inside = || [format!("/proc/{}/root", self.holder).as_bytes(), path].concat().into();
        self.mounts.on_host(path).unwrap_or_else(inside)
    }

    /// Marks the effect as one in this container, and gives its files their paths on this machine.
    pub(super) fn place(&self, effect: &mut Effect) {
        effect.in_container = true;
        for file in effect.action.files_mut() {
            // A partial path has no known start, so it must not pass for the container's own.
            file.host = if file.partial {
                Some(file.path.clone())
            } else {
                self.mounts.on_host(&file.path)
            };
        }
    }
}

impl Mounts {
    /// Compares the mounts of a process inside the container with those of one outside.
    pub fn read(inside: u32, outside: u32) -> io::Result<Self> {
        let read = |pid| fs::read(format!("/proc/{pid}/mountinfo"));
        Ok(Self::between(&read(inside)?, &read(outside)?))
    }

    fn between(inside: &[u8], outside: &[u8]) -> Self {
        let outside = table(outside);
        let source = |mount: &Mount| {
            let same = outside.iter().filter(|outer| outer.device == mount.device);
            let holding =
                same.filter_map(|outer| Some((outer, path::below(&outer.root, &mount.root)?)));
            let (outer, rest) =
                holding.min_by_key(|(outer, _)| (outer.root.len(), outer.point.len()))?;
            // The engine mounts the container's root outside too, but that is nobody else's.
            Some(path::join(&outer.point, rest))
                .filter(|source| mount.point.len() > 1 || source.len() == 1)
        };
        // An agent in a container of its own may not see where a volume comes from.
        let unseen = |mount: &Mount| {
            let is_own = mount.point.len() == 1
                || OWN_FILE_SYSTEMS.iter().any(|own| own.as_bytes() == &*mount.file_system);
            (!is_own).then(|| mount.point.clone())
        };
        let place = |mount: &Mount| (mount.point.clone(), source(mount).or_else(|| unseen(mount)));
        Self(table(inside).iter().map(place).collect())
    }

    /// Returns the path on this machine, or `None` for one of the container's own files.
    pub fn on_host(&self, path: &[u8]) -> Option<Name> {
        let holding = self
            .0
            .iter()
            .filter_map(|(point, source)| Some((point, source, path::below(point, path)?)));
        let (_, source, rest) = holding.max_by_key(|(point, ..)| point.len())?;
        Some(path::join(source.as_ref()?, rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mount_of_an_outer_folder_reaches_the_host() {
        let outside = b"1 0 8:1 / / rw - ext4 a rw\n2 1 8:2 /@home /home rw - btrfs b rw\n\
            3 1 0:50 / /var/lib/docker/x/merged rw - overlay o rw\n";
        let inside = b"4 0 0:50 / / rw - overlay o rw\n5 4 0:51 / /tmp rw - tmpfs t rw\n\
            6 4 8:2 /@home/ada/my\\040app /work rw - btrfs b rw\n7 6 0:52 / /work/out rw - tmpfs t rw\n";
        let mounts = Mounts::between(inside, outside);
        assert_eq!(mounts.on_host(b"/work/a"), Some("/home/ada/my app/a".into()));
        for own in ["/etc/passwd", "/tmp/a", "/work/out/a", "/workshop"] {
            assert_eq!(mounts.on_host(own.as_bytes()), None, "{own}");
        }
        assert_eq!(Mounts::between(outside, outside).on_host(b"/etc"), Some("/etc".into()));
    }

    #[test]
    fn a_volume_from_out_of_sight_is_not_the_containers_own() {
        let inside =
            b"4 0 0:50 / / rw - overlay o rw\n6 4 8:2 /srv /data rw shared:1 - ext4 b rw\n";
        let mounts = Mounts::between(inside, b"1 0 0:40 / / rw - overlay o rw\n");
        assert_eq!(mounts.on_host(b"/data/a"), Some("/data/a".into()));
    }
}
