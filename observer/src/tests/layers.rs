//! Imports point one way: down the layers, and never in a circle among files.

use std::{
    collections::{BTreeMap, VecDeque},
    path::Path,
};

use super::imports::{Crate, File, Segments};

const CRATES: [&str; 5] =
    ["observer", "observer-common", "observer-core", "observer-ebpf", "xtask"];
/// A part may use those in later rows, and none in its own.
const LAYERS: [&[&str]; 7] = [
    &["fuzz"],
    &["cli", "fake_machine"],
    &["restore"],
    &["daemon", "view", "adapters"],
    &["client"],
    &["sensor", "store", "survey"],
    &["system"],
];
/// A part, and the starts of the paths that it must not name although they lie below it.
const UNKNOWN_TO: [(&str, &[&str]); 2] = [
    ("adapters", &["crate::sensor", "aya", "observer_common", "observer_core::judge"]),
    ("view", &["crate::sensor", "aya", "observer_common"]),
];

fn read(name: &str) -> Crate {
    Crate::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"))
}

/// The shortest cycle through each module, unless an earlier module is on it.
fn cycles(own: &Crate) -> Vec<String> {
    let graph = own.graph();
    let cycle_through = |start: &Segments| {
        let (mut routes, mut seen) = (VecDeque::from([vec![start]]), Vec::new());
        while let Some(route) = routes.pop_front() {
            for next in graph[route[route.len() - 1]].range::<Segments, _>(start..) {
                let route = [&route[..], &[next]].concat();
                if next == start {
                    let names = route.iter().map(|module| format!("/{}", module.join("/")));
                    return Some(names.collect::<Vec<_>>().join(" → "));
                } else if !seen.contains(&next) {
                    seen.push(next);
                    routes.push_back(route);
                }
            }
        }
        None
    };
    graph.keys().filter_map(cycle_through).collect()
}

fn upward_imports(own: &Crate) -> Vec<String> {
    let layer = |part: &str| {
        let found = LAYERS.iter().position(|layer| layer.contains(&part));
        found.unwrap_or_else(|| panic!("`{part}` has no layer"))
    };
    let mut found = Vec::new();
    for (module, used) in own.graph() {
        let Some(part) = module.first() else { continue };
        let is_upward = |other: &&Segments| {
            other.first().is_none_or(|other| other != part && layer(other) <= layer(part))
        };
        let names = used.iter().filter(is_upward).map(|other| other.join("/"));
        found.extend(names.map(|other| format!("{} uses {other}", module.join("/"))));
    }
    found
}

#[test]
fn no_files_import_each_other() {
    let found: BTreeMap<_, _> = CRATES.map(|name| (name, cycles(&read(name)))).into();
    assert!(found.values().all(Vec::is_empty), "{found:#?}");
}

#[test]
fn imports_point_down_the_layers() {
    let observer = read("observer");
    assert!(observer.graph().values().flatten().count() > observer.0.len(), "no imports were read");
    assert_eq!(upward_imports(&observer), [""; 0]);
    for (part, unknown) in UNKNOWN_TO {
        let files =
            observer.0.iter().filter(|(module, _)| module.first().is_some_and(|own| own == part));
        for (module, file) in files {
            for path in file.used.iter().map(|path| path.join("::")) {
                assert!(
                    !unknown.iter().any(|start| path.starts_with(start)),
                    "{module:?} uses {path}"
                );
            }
        }
    }
}

#[test]
fn the_checks_see_through_re_exports_and_ignore_text() {
    let files = [
        ("", "mod store; mod view;"),
        (
            "store",
            "mod a; mod b; pub use self::{a::*, b::B as Other}; pub fn helper() { b::make() }",
        ),
        (
            "store/a",
            "use crate::view::{self}; pub struct A; fn f() { view::show(\"super::b::B\") }",
        ),
        ("store/b", "use super::helper; pub struct B; pub fn make() {} // crate::view::show"),
        ("view", "use crate::store::A; pub fn show() {}"),
    ];
    let module = |name: &str| name.split_terminator('/').map(String::from).collect();
    let own = Crate(files.map(|(name, text)| (module(name), File::parse(text))).into());
    assert_eq!(cycles(&own), ["/store → /store/b → /store", "/store/a → /view → /store/a"]);
    assert_eq!(upward_imports(&own), ["store/a uses view"]);
}
