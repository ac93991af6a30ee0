//! Mistakes that a well-formed policy file can hold, and where in its text they stand.

use std::{collections::HashSet, sync::Arc};

use toml::de::{DeTable, DeValue};

use super::{
    pattern::{Pattern, Scope},
    rule::Rule,
    tables::Policy,
};
use crate::record::{Act, Agent};

const DOERS: [&str; 7] = ["agent", "call", "pre-shell", "shell", "step", "service", "no-call"];

pub struct Flaw<'a> {
    /// The id of the entry that has the flaw. `None` is the file's top level.
    entry: Option<&'a str>,
    key: &'static str,
    /// The item at fault, where the key holds a list.
    item: Option<&'a str>,
    pub cause: String,
}

impl<'a> Flaw<'a> {
    fn of_entry(id: &'a str, cause: String) -> Self {
        Self { entry: Some(id), key: "id", item: None, cause }
    }

    fn of_item(entry: Option<&'a str>, key: &'static str, item: &'a str, cause: String) -> Self {
        Self { entry, key, item: Some(item), cause }
    }

    /// The offset in `text` of the value at fault. Of two entries with one id, the later is meant.
    pub fn offset_in(&self, text: &str) -> Option<usize> {
        let file = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
        let value = match self.entry {
            None => file.get(self.key)?,
            Some(id) => {
                let lists = file.as_table()?.values().filter_map(|list| list.get_ref().as_array());
                let entries = lists.flatten().map(toml::Spanned::get_ref);
                let own = entries.filter(|entry| {
                    entry.get("id").is_some_and(|own| own.get_ref().as_str() == Some(id))
                });
                own.filter_map(|entry| entry.get(self.key))
                    .max_by_key(|value| value.span().start)?
            }
        };
        let mut items = value.get_ref().as_array().into_iter().flatten();
        let item = items.find(|item| self.item.is_some() && item.get_ref().as_str() == self.item);
        Some(item.unwrap_or(value).span().start)
    }
}

/// What keeps `layer` from being laid over `below`.
pub fn before_merging<'a>(below: &Policy, layer: &'a Policy) -> Option<Flaw<'a>> {
    if let Some(id) = layer.remove.iter().find(|id| !below.ids().any(|known| known == *id)) {
        let cause = format!("there is no `{id}` to remove; see `observer policy show`");
        return Some(Flaw::of_item(None, "remove", id, cause));
    }
    let mut seen = HashSet::new();
    if let Some(id) = layer.ids().find(|id| !seen.insert(*id)) {
        return Some(Flaw::of_entry(id, format!("the id `{id}` is used twice")));
    }
    if !layer.changed.is_empty() {
        let cause = "unknown field `changed`".into();
        return Some(Flaw { entry: None, key: "changed", item: None, cause });
    }
    layer
        .launcher
        .iter()
        .find_map(|own| Some(Flaw::of_entry(&own.id, format!("`{}` {}", own.id, own.flaw()?))))
}

fn has_no_landmark(pattern: &Pattern) -> bool {
    let agent =
        Agent { places: [("home".into(), vec!["/home".into()])].into(), ..Agent::default() };
    pattern.spellings(&Scope::of(&agent)).iter().any(|own| own.landmark(b"/home").is_none())
}

/// A mistake that would make a rule of the merged policy do nothing.
pub fn in_rule<'a>(policy: &Policy, rule: &'a Rule) -> Option<Flaw<'a>> {
    let id = &*rule.id;
    let is_in = |table: &[Arc<Rule>]| table.iter().any(|own| own.id == rule.id);
    if is_in(&policy.irreversible) {
        if rule.programs.is_empty() {
            return Some(Flaw::of_entry(id, format!("`{id}` covers nothing: give it programs")));
        }
    } else if rule.effects.is_empty() && rule.paths.is_empty() && rule.hosts.is_empty() {
        let cause = format!("`{id}` covers nothing: give it paths, hosts or effects");
        return Some(Flaw::of_entry(id, cause));
    }
    if let Some(path) = rule.programs.iter().find(|program| program.contains('/')) {
        let cause = format!("`programs` takes names; put the path `{path}` in `under`");
        return Some(Flaw::of_item(Some(id), "programs", path, cause));
    }
    if is_in(&policy.secret)
        && let Some(vague) = rule.paths.iter().find(|pattern| has_no_landmark(pattern))
    {
        let cause = format!(
            "`{}` has no name by which the kernel could tell its files: spell out a folder, or four letters at one end of the file's name",
            vague.source()
        );
        return Some(Flaw::of_item(Some(id), "paths", vague.source(), cause));
    }
    let (is_protected, is_permit) = (is_in(&policy.protected), is_in(&policy.permitted));
    for (is_wrong, cause) in [
        (is_permit && rule.modes.is_empty(), "needs `modes`: those in which it is permitted"),
        (!is_permit && !rule.modes.is_empty(), "has modes, which belong under [[permitted]]"),
        (
            !rule.hosts.is_empty() && !rule.is_about(Act::Connect),
            "has hosts, but `connect` is not among its effects",
        ),
        (
            rule.severity.is_some() && !is_protected,
            "has a severity, which only a protected place can have",
        ),
    ] {
        if is_wrong {
            return Some(Flaw::of_entry(id, format!("`{id}` {cause}")));
        }
    }
    let is_protection = |id: &String| {
        id == "unreviewed"
            || policy.remove.contains(id)
            || [&policy.protected, &policy.irreversible, &policy.handoff]
                .into_iter()
                .flatten()
                .any(|rule| rule.id == *id)
    };
    if let Some(other) = rule.despite.iter().find(|other| !is_protection(other)) {
        let cause = format!(
            "`{other}` is neither `unreviewed` nor the id of a protected place, an irreversible command or a handoff"
        );
        return Some(Flaw::of_item(Some(id), "despite", other, cause));
    }
    let is_someone = |who: &String| {
        DOERS.contains(&&**who)
            || policy.remove.contains(who)
            || policy.helper.iter().any(|helper| helper.id == *who)
    };
    let who = rule.who.iter().find(|who| !is_someone(who))?;
    let cause = format!("`{who}` is not `{}` or a helper's id", DOERS.join("`, `"));
    Some(Flaw::of_item(Some(id), "who", who, cause))
}
