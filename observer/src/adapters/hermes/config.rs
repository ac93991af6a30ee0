//! Changes the lists of plugins in `config.yaml`, and leaves every other byte as it is.

use std::{iter, ops::Range};

use anyhow::{Context, Result, bail, ensure};
use yaml_rust2::{
    Event, Yaml, YamlLoader,
    parser::Parser,
    scanner::{Marker, TScalarStyle},
};

const PLUGIN: &str = "observer";
const MAX_BYTES: usize = 4 << 20;
const UNUSUAL: &str = "its `plugins` are written in a way that cannot be changed safely";
const BOM: char = '\u{feff}';

pub fn parse(text: &str) -> Result<Yaml> {
    ensure!(text.len() <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
    let mut documents =
        YamlLoader::load_from_str(text.trim_start_matches(BOM)).context("it is not valid YAML")?;
    ensure!(documents.len() <= 1, "it holds more than one YAML document");
    Ok(documents.pop().unwrap_or(Yaml::Null))
}

fn is_listed(config: &Yaml, list: &str) -> bool {
    let mut names = config["plugins"][list].as_vec().into_iter().flatten();
    names.any(|name| name.as_str() == Some(PLUGIN))
}

pub fn is_enabled(config: &Yaml) -> bool {
    is_listed(config, "enabled") && !is_listed(config, "disabled")
}

pub fn enable(text: &str) -> Result<String> {
    set_listed(&set_listed(text, "disabled", false)?, "enabled", true)
}

pub fn disable(text: &str) -> Result<String> {
    set_listed(text, "enabled", false)
}

/// The result is read again, so an edit that would change anything else is refused.
fn set_listed(text: &str, list: &str, is_wanted: bool) -> Result<String> {
    let before = parse(text)?;
    let (bom, body) = text.split_at(text.len() - text.trim_start_matches(BOM).len());
    let (mut edited, mut now) = (body.to_owned(), before.clone());
    while is_listed(&now, list) != is_wanted {
        let outline = Outline::of(&edited)?;
        let (span, new) =
            if is_wanted { outline.addition(list)? } else { outline.removal(list)? };
        edited.replace_range(span, &new);
        now = parse(&edited).context(UNUSUAL)?;
        ensure!(rest(&now, list) == rest(&before, list), UNUSUAL);
        ensure!(!is_wanted || is_listed(&now, list), UNUSUAL);
    }
    Ok([bom, &edited].concat())
}

/// The settings without this plugin's entries in `list`, nor whatever that leaves empty.
fn rest(config: &Yaml, list: &str) -> Vec<Vec<(Yaml, Yaml)>> {
    let others = |mapping: &Yaml, key: &str| {
        let entries = mapping.as_hash().into_iter().flatten();
        let others = entries.filter(|(name, _)| name.as_str() != Some(key));
        others.map(|(name, value)| (name.clone(), value.clone())).collect()
    };
    let names = config["plugins"][list].as_vec().into_iter().flatten();
    let names = names.filter(|name| name.as_str() != Some(PLUGIN));
    let names = names.map(|name| (name.clone(), Yaml::Null)).collect();
    vec![others(config, "plugins"), others(&config["plugins"], list), names]
}

struct Node {
    event: Event,
    /// In bytes.
    start: usize,
    depth: usize,
}

/// The nodes down to the items of a list of plugins, in order.
struct Outline<'a> {
    text: &'a str,
    nodes: Vec<Node>,
    newline: &'static str,
}

type Edit = (Range<usize>, String);

impl<'a> Outline<'a> {
    fn of(text: &'a str) -> Result<Self> {
        let ends = text.match_indices('\n').map(|(at, _)| at + 1);
        let lines: Vec<_> = iter::once(0).chain(ends).collect();
        // Nodes come nearly in order, so each is found from the one before it.
        let mut last = (0, 0, 0);
        let mut offset = |mark: Marker| {
            if last.0 != mark.line() || last.1 > mark.col() {
                last = (mark.line(), 0, *lines.get(mark.line().checked_sub(1)?)?);
            }
            let (further, _) = text[last.2..].char_indices().nth(mark.col() - last.1)?;
            last = (mark.line(), mark.col(), last.2 + further);
            Some(last.2)
        };
        let (mut parser, mut nodes, mut depth) = (Parser::new_from_str(text), Vec::new(), 0);
        loop {
            let (event, mark) = parser.next_token()?;
            let opens = matches!(event, Event::MappingStart(..) | Event::SequenceStart(..));
            match event {
                Event::StreamEnd => break,
                Event::MappingEnd | Event::SequenceEnd => depth -= 1,
                _ if depth <= 3
                    && (opens || matches!(event, Event::Scalar(..) | Event::Alias(_))) =>
                {
                    nodes.push(Node { event, start: offset(mark).unwrap_or(text.len()), depth });
                }
                _ => {}
            }
            depth += usize::from(opens);
        }
        Ok(Self { text, nodes, newline: if text.contains("\r\n") { "\r\n" } else { "\n" } })
    }

    fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let depth = self.nodes[parent].depth + 1;
        let below =
            (parent + 1..self.nodes.len()).take_while(move |&n| self.nodes[n].depth >= depth);
        below.filter(move |&node| self.nodes[node].depth == depth)
    }

    fn is_word(&self, node: usize, word: &str) -> bool {
        matches!(&self.nodes[node].event, Event::Scalar(text, ..) if text == word)
    }

    /// The node of the key's value. The key itself is the node before it.
    fn value(&self, mapping: usize, key: &str) -> Option<usize> {
        let is_mapping = matches!(self.nodes.get(mapping)?.event, Event::MappingStart(..));
        let mut keys = self.children(mapping).step_by(2);
        keys.find(|&node| is_mapping && self.is_word(node, key)).map(|key| key + 1)
    }

    fn is_flow(&self, node: usize) -> bool {
        self.text[self.nodes[node].start..].starts_with(['[', '{'])
    }

    fn line_around(&self, at: usize) -> Range<usize> {
        let end = self.text[at..].find('\n').map_or(self.text.len(), |length| at + length + 1);
        self.text[..at].rfind('\n').map_or(0, |before| before + 1)..end
    }

    fn indent_of(&self, node: usize) -> usize {
        let line = &self.text[self.line_around(self.nodes[node].start)];
        line.len() - line.trim_start_matches(' ').len()
    }

    /// New lines at `at`, which is the end of a line: the keys, and under them the plugin.
    fn block(&self, at: usize, indent: usize, keys: &[&str]) -> Edit {
        let lines = keys.iter().map(|key| format!("{key}:")).chain([format!("- {PLUGIN}")]);
        let is_unfinished = at > 0 && !self.text[..at].ends_with('\n');
        let mut new = String::from(if is_unfinished { self.newline } else { "" });
        for (level, line) in lines.enumerate() {
            new.extend([&*" ".repeat(indent + 2 * level), &line, self.newline]);
        }
        (at..at, new)
    }

    fn addition(&self, list: &str) -> Result<Edit> {
        let (mut node, mut parent, mut keys) = (0, None, &["plugins", list][..]);
        while let Some(value) = keys.first().and_then(|key| self.value(node, key)) {
            (node, parent, keys) = (value, Some(node), &keys[1..]);
        }
        let Some(Node { event, start, .. }) = self.nodes.get(node) else {
            return Ok(self.block(self.text.len(), 0, keys));
        };
        // A new key would hide the one that a merge brings in.
        ensure!(keys.is_empty() || self.value(node, "<<").is_none(), UNUSUAL);
        let after_key = || self.line_around(self.nodes[node - 1].start).end;
        // Quoted, so that a file of JSON stays JSON.
        let nest = |inner, key: &&str| format!("{{\"{key}\": {inner}}}");
        let flow = keys.iter().rev().fold(format!("[\"{PLUGIN}\"]"), nest);
        let first = self.children(node).next();
        let is_right_kind = match event {
            Event::MappingStart(..) => !keys.is_empty(),
            Event::SequenceStart(..) => keys.is_empty(),
            _ => false,
        };
        Ok(match event {
            _ if is_right_kind && self.is_flow(node) => {
                let comma = if first.is_some() { ", " } else { "" };
                (start + 1..start + 1, [&flow[1..flow.len() - 1], comma].concat())
            }
            _ if is_right_kind => {
                let at = if parent.is_some() { after_key() } else { self.text.len() };
                self.block(at, self.indent_of(first.context(UNUSUAL)?), keys)
            }
            Event::Scalar(word, TScalarStyle::Plain, ..)
                if Yaml::from_str(word).is_null() || word.is_empty() =>
            {
                let is_spelt = !word.is_empty() && self.text[*start..].starts_with(word);
                match parent {
                    _ if is_spelt => (*start..start + word.len(), flow),
                    Some(_) => self.block(after_key(), self.indent_of(node - 1) + 2, keys),
                    None => self.block(self.text.len(), 0, keys),
                }
            }
            Event::Alias(_) => bail!(UNUSUAL),
            _ if keys.is_empty() => bail!("`plugins.{list}` is not a list"),
            _ => bail!("it has no mapping where `{}` belongs", keys[0]),
        })
    }

    fn removal(&self, list: &str) -> Result<Edit> {
        let list = self.value(0, "plugins").and_then(|plugins| self.value(plugins, list));
        let list = list.context(UNUSUAL)?;
        let item = self.children(list).find(|&item| self.is_word(item, PLUGIN)).context(UNUSUAL)?;
        let start = self.nodes[item].start;
        if !self.is_flow(list) {
            return Ok((self.line_around(start), String::new()));
        }
        let quotes = if self.text[start..].starts_with(PLUGIN) { 0 } else { 2 };
        let end = start + PLUGIN.len() + quotes;
        let after = self.text.get(end..).context(UNUSUAL)?.trim_start().strip_prefix(',');
        let before = self.text[..start].trim_end().strip_suffix(',');
        let span = match (after, before) {
            (Some(after), _) => start..self.text.len() - after.trim_start_matches(' ').len(),
            (None, Some(before)) => before.len()..end,
            (None, None) => start..end,
        };
        Ok((span, String::new()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enabling_adds_only_the_entry() {
        const NEW: &str = "plugins:\n  enabled:\n    - observer\n";
        let cases = [
            ("", NEW.to_owned()),
            ("# mine\n", format!("# mine\n{NEW}")),
            ("---\n", format!("---\n{NEW}")),
            ("a: 1 # é\n# end", format!("a: 1 # é\n# end\n{NEW}")),
            ("plugins:\nb: 2\n", format!("{NEW}b: 2\n")),
            ("plugins:\n  enabled:\nb: 2\n", format!("{NEW}b: 2\n")),
            ("plugins: ~ # no\n", "plugins: {\"enabled\": [\"observer\"]} # no\n".into()),
            ("plugins: {}\n", "plugins: {\"enabled\": [\"observer\"]}\n".into()),
            (
                "plugins: # mine\n    entries: {}\n",
                "plugins: # mine\n    enabled:\n      - observer\n    entries: {}\n".into(),
            ),
            (
                "\u{feff}plugins:\r\n  enabled:\r\n  # guard\r\n  - a\r\n",
                "\u{feff}plugins:\r\n  enabled:\r\n  - observer\r\n  # guard\r\n  - a\r\n".into(),
            ),
            (
                r#"{"é": 1, "plugins": {"enabled": ["a"]}}"#,
                r#"{"é": 1, "plugins": {"enabled": ["observer", "a"]}}"#.into(),
            ),
            (r#"{"a": 1}"#, r#"{"plugins": {"enabled": ["observer"]}, "a": 1}"#.into()),
            (
                "plugins:\n  disabled: [a, 'observer'] # x\n  enabled: []\n",
                "plugins:\n  disabled: [a] # x\n  enabled: [\"observer\"]\n".into(),
            ),
        ];
        for (before, after) in cases {
            assert_eq!(enable(before).unwrap(), after, "{before}");
            assert_eq!(enable(&after).unwrap(), after);
            assert!(!is_enabled(&parse(&disable(&after).unwrap()).unwrap()), "{before}");
        }
    }

    #[test]
    fn disabling_gives_the_earlier_text_back() {
        for text in ["plugins:\n  enabled:\n    - a # mine\n", "plugins: {enabled: [a, b]}"] {
            assert_eq!(disable(&enable(text).unwrap()).unwrap(), text);
        }
    }

    #[test]
    fn what_cannot_be_changed_says_why() {
        for (text, cause) in [
            ("a: [", "not valid YAML"),
            ("a: 1\n---\nb: 2\n", "more than one"),
            ("plugins:\n  enabled: a\n", "not a list"),
            ("plugins: [a]\n", "no mapping"),
            ("a: &base {enabled: [x]}\nplugins:\n  <<: *base\n", "safely"),
            ("a: &list [x]\nplugins:\n  enabled: *list\n", "safely"),
            ("plugins:\n  enabled: &list [x]\nother: *list\n", "safely"),
        ] {
            let said = format!("{:#}", enable(text).unwrap_err());
            assert!(said.contains(cause), "{text}: {said}");
        }
    }
}
