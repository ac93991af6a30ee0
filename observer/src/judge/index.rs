//! Narrows the policy to the few rules that could be about a path, so that an effect costs the same
//! however many rules there are.

use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use crate::{
    name::Name,
    path,
    policy::{Act, Clue, Policy, Rule, Scope, is_listed},
    record::Agent,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    Housekeeping,
    Protected,
    Permitted,
    Routine,
    Handoff,
    Relay,
}

/// Positions in an index, in the policy's order.
pub type Shortlist = smallvec::SmallVec<[u32; 24]>;

/// For one policy and one agent.
pub struct Index {
    rules: Vec<(Table, Rc<Rule>)>,
    /// By act: every rule about it, and those of them that have no clue.
    about: [Shortlist; Act::ALL.len()],
    clueless: [Shortlist; Act::ALL.len()],
    by_clue: HashMap<(Act, Clue), Vec<u32>>,
    /// The protected places, and the folders above them. `None` if some depend on the process.
    guarded: Option<HashSet<Name>>,
    pub has_relays: bool,
}

impl Index {
    pub fn new(policy: &Policy, agent: &Agent) -> Self {
        let tables = [
            (Table::Housekeeping, &policy.housekeeping),
            (Table::Protected, &policy.protected),
            (Table::Permitted, &policy.permitted),
            (Table::Routine, &policy.routine),
            (Table::Handoff, &policy.handoff),
            (Table::Relay, &policy.relay),
        ];
        let is_for_agent = |rule: &&Rc<Rule>| {
            rule.agent.as_ref().is_none_or(|name| *name == agent.name)
                && (rule.versions.is_empty() || is_listed(&rule.versions, &agent.version))
        };
        let rules = tables.into_iter().flat_map(|(table, rules)| {
            rules.iter().filter(is_for_agent).map(move |rule| (table, rule.clone()))
        });
        let (scope, places) =
            (Scope::of(agent), || policy.protected.iter().flat_map(|rule| &rule.paths));
        let stems: Vec<_> = places().flat_map(|pattern| pattern.stems(&scope)).collect();
        let mut index = Self {
            rules: rules.collect(),
            about: Default::default(),
            clueless: Default::default(),
            by_clue: HashMap::new(),
            has_relays: policy.relay.iter().any(|rule| is_for_agent(&rule)),
            guarded: places().all(|pattern| !pattern.moves()).then(|| {
                stems.iter().flat_map(|stem| path::ancestors(stem)).map(Name::from).collect()
            }),
        };
        for (position, (_, rule)) in (0..).zip(&index.rules) {
            let clues: Option<Vec<_>> =
                rule.paths.iter().map(|pattern| pattern.clues(&scope)).collect();
            for act in Act::ALL.into_iter().filter(|act| rule.is_about(*act)) {
                index.about[act as usize].push(position);
                match clues.as_ref().filter(|_| !rule.paths.is_empty()) {
                    Some(clues) => clues.iter().flatten().for_each(|clue| {
                        index.by_clue.entry((act, *clue)).or_default().push(position)
                    }),
                    None => index.clueless[act as usize].push(position),
                }
            }
        }
        index.by_clue.values_mut().for_each(Vec::dedup);
        index
    }

    pub fn all_about(&self, act: Act) -> &Shortlist {
        &self.about[act as usize]
    }

    pub fn shortlist<'a>(&self, act: Act, paths: impl Iterator<Item = &'a Name>) -> Shortlist {
        let mut found = self.clueless[act as usize].clone();
        for path in paths {
            Clue::each_in(path, |clue| {
                found.extend_from_slice(self.by_clue.get(&(act, clue)).map_or(&[], Vec::as_slice))
            });
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    pub fn rules<'a>(
        &'a self,
        shortlist: &'a Shortlist,
        wanted: Table,
    ) -> impl DoubleEndedIterator<Item = &'a Rc<Rule>> + Clone {
        shortlist
            .iter()
            .map(|position| &self.rules[*position as usize])
            .filter(move |(table, _)| *table == wanted)
            .map(|(_, rule)| rule)
    }

    pub fn may_hold_protected(&self, folder: &[u8]) -> bool {
        self.guarded.as_ref().is_none_or(|guarded| guarded.contains(folder))
    }
}
