//! Works out which source files of a crate name items of which others.
//!
//! A path is followed through re-exports to the file that defines its item. A method that is called
//! on a value has no path, and is not seen.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

/// A module's or an item's path, without `crate`.
pub type Segments = Vec<String>;

/// Comments and literals come first, so that nothing in them is taken for a name.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let skipped =
        r###"//.*|(?s:r##".*?"##|r#".*?"#|\br".*?"|"(?:\\.|[^"\\])*")|'(?:\\.[^']*|[^'\\])'"###;
    Regex::new(&format!(r"{skipped}|(\w+|::|\S)")).unwrap()
});
const DEFINING_WORDS: [&str; 7] = ["struct", "enum", "fn", "const", "static", "type", "trait"];

#[derive(Default)]
pub struct File {
    defined: BTreeSet<String>,
    /// Each name that `use` brings in, which is `*` for a glob, and its path as written.
    imports: Vec<(String, Segments)>,
    /// Every path that the file uses, as written. One that it only re-exports is not among them.
    pub used: Vec<Segments>,
}

/// Flattens the `use` tree at the start of `tokens`, and returns what follows it.
fn use_tree<'a>(
    mut tokens: &'a [&'a str],
    mut path: Segments,
    found: &mut Vec<(String, Segments)>,
) -> &'a [&'a str] {
    let mut name = None;
    loop {
        tokens = match tokens {
            ["{", ..] => {
                while let ["{" | ",", rest @ ..] = tokens {
                    tokens =
                        if rest[0] == "}" { rest } else { use_tree(rest, path.clone(), found) };
                }
                return &tokens[1..];
            }
            [] | ["," | "}" | ";", ..] => break,
            ["as", alias, rest @ ..] => {
                name = Some((*alias).into());
                rest
            }
            ["*", rest @ ..] => {
                name = Some("*".into());
                rest
            }
            ["::", rest @ ..] => rest,
            ["self", rest @ ..] if !path.is_empty() => rest,
            [segment, rest @ ..] => {
                path.push((*segment).into());
                rest
            }
        };
    }
    found.push((name.unwrap_or_else(|| path[path.len() - 1].clone()), path));
    tokens
}

impl File {
    pub fn parse(text: &str) -> Self {
        // A file's unit tests come last, and may use anything.
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let all: Vec<_> =
            TOKEN.captures_iter(text).filter_map(|own| Some(own.get(1)?.as_str())).collect();
        let (mut file, mut words, mut tokens) = (Self::default(), BTreeSet::new(), &all[..]);
        let (mut depth, mut is_in_inner_module) = (0, false);
        while let [token, rest @ ..] = tokens {
            let before = &all[..all.len() - tokens.len()];
            tokens = rest;
            match (*token, rest) {
                ("{", _) => depth += 1,
                ("}", _) => {
                    depth -= 1;
                    is_in_inner_module &= depth > 0;
                }
                ("mod", [name, "{", ..]) => {
                    file.defined.insert((*name).into());
                    is_in_inner_module = true;
                }
                ("use", [next, ..]) if *next != "<" => {
                    let mut found = Vec::new();
                    tokens = use_tree(rest, Vec::new(), &mut found);
                    if is_in_inner_module {
                        found.retain(|(_, path)| path[0] == "crate");
                    }
                    if !matches!(before.last(), Some(&("pub" | ")"))) {
                        file.used.extend(found.iter().map(|(_, path)| path.clone()));
                    }
                    file.imports.extend(found);
                }
                (word, [name, ..]) if depth == 0 && DEFINING_WORDS.contains(&word) => {
                    file.defined.insert((*name).into());
                }
                (word, ["::", ..]) => {
                    let mut path = vec![word.into()];
                    while let ["::", segment, rest @ ..] = tokens
                        && *segment != "{"
                    {
                        path.push((*segment).into());
                        tokens = rest;
                    }
                    file.used.push(path);
                }
                (word, _) => _ = words.insert(word),
            }
        }
        let named = file.imports.iter().filter(|(name, _)| name != "*" && words.contains(&**name));
        file.used.extend(named.map(|(_, path)| path.clone()));
        file
    }
}

/// A crate's files, by their modules.
#[derive(Default)]
pub struct Crate(pub BTreeMap<Segments, File>);

impl Crate {
    /// Leaves out the folders and files of tests.
    pub fn read(source: &Path) -> Self {
        let (mut own, mut pending) = (Self::default(), vec![(source.to_owned(), Vec::new())]);
        while let Some((folder, module)) = pending.pop() {
            let mut paths: Vec<_> =
                folder.read_dir().unwrap().map(|one| one.unwrap().path()).collect();
            // Where a crate has both, `lib.rs` is the root of its modules.
            paths.retain(|path| !(path.ends_with("main.rs") && folder.join("lib.rs").exists()));
            for path in paths {
                let name = path.file_stem().unwrap().to_str().unwrap();
                let mut inner = module.clone();
                inner.extend((!["mod", "lib", "main"].contains(&name)).then(|| name.to_owned()));
                if name == "tests" {
                } else if path.is_dir() {
                    pending.push((path, inner));
                } else if path.extension().is_some_and(|ending| ending == "rs") {
                    own.0.insert(inner, File::parse(&fs::read_to_string(path).unwrap()));
                }
            }
        }
        own
    }

    /// Finds the module that defines the item at `path`, as written in `module`. Returns `None` for
    /// another crate's item, and for a path that ends at a module.
    fn definer(&self, module: &[String], path: &[String], patience: u8) -> Option<Segments> {
        let ((first, rest), patience) = (path.split_first()?, patience.checked_sub(1)?);
        let (file, child) = (self.0.get(module)?, [module, &path[..1]].concat());
        let through =
            |import: &[String], rest| self.definer(module, &[import, rest].concat(), patience);
        let within = |module: &[String]| self.definer(module, rest, patience);
        match &**first {
            "crate" => within(&[]),
            "super" => within(module.split_last()?.1),
            "self" => within(module),
            _ if self.0.contains_key(&child) && !rest.is_empty() => within(&child),
            _ if file.defined.contains(first) => Some(module.into()),
            _ => {
                if let Some((_, import)) = file.imports.iter().find(|(name, _)| name == first) {
                    return through(import, rest);
                }
                let mut globs = file.imports.iter().filter(|(name, _)| name == "*");
                globs.find_map(|(_, import)| through(import, path))
            }
        }
    }

    /// The other modules whose items each module uses.
    pub fn graph(&self) -> BTreeMap<Segments, BTreeSet<Segments>> {
        let used_by = |(module, file): (&Segments, &File)| {
            let used = file.used.iter().filter_map(|path| self.definer(module, path, 16));
            (module.clone(), used.filter(|other| other != module).collect())
        };
        self.0.iter().map(used_by).collect()
    }
}
