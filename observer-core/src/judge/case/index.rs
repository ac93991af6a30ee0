//! Narrows the policy to the few rules that could be about a path, so that an effect costs the same
//! however many rules there are.

use std::{cell::RefCell, sync::Arc};

use hashbrown::{HashMap, HashSet};

use crate::{
    name::Name,
    path,
    policy::{Clue, Policy, Rule, Scope, is_listed},
    record::{Act, Agent},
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

/// Of the clues in a path, those that some pattern of the policy asks for.
pub type Clues = smallvec::SmallVec<[Clue; 6]>;

/// The rules that could be about a path, and the clues in it.
type Candidates = (Shortlist, Clues);

const MAX_RECENT: usize = 64;

/// The rules of one policy that apply to one agent.
pub struct Index {
    pub policy: Arc<Policy>,
    pub agent: Arc<Agent>,
    rules: Vec<(Table, Arc<Rule>)>,
    /// By act: every rule about it, and those of them that have no clue.
    about: [Shortlist; Act::ALL.len()],
    clueless: [Shortlist; Act::ALL.len()],
    /// Every clue that a pattern asks for, with the rules whose `paths` do.
    by_clue: HashMap<Clue, Vec<u32>>,
    /// The protected places, and the folders above them. `None` if some depend on the process.
    guarded: Option<HashSet<Name>>,
    pub has_relays: bool,
    /// By act: the shortlists of the latest folders. The next effect is likely in one of them.
    recent: [RefCell<HashMap<Name, Candidates>>; Act::ALL.len()],
}

impl Index {
    pub fn new(policy: &Arc<Policy>, agent: &Arc<Agent>) -> Self {
        let tables = [
            (Table::Housekeeping, &policy.housekeeping),
            (Table::Protected, &policy.protected),
            (Table::Permitted, &policy.permitted),
            (Table::Routine, &policy.routine),
            (Table::Handoff, &policy.handoff),
            (Table::Relay, &policy.relay),
        ];
        let is_for_agent = |rule: &&Arc<Rule>| {
            rule.agent.as_ref().is_none_or(|name| *name == agent.name)
                && (rule.versions.is_empty() || is_listed(&rule.versions, &agent.version))
        };
        let rules = tables.into_iter().flat_map(|(table, rules)| {
            rules.iter().filter(is_for_agent).map(move |rule| (table, rule.clone()))
        });
        let strict = || policy.protected.iter().filter(|rule| !rule.unless_named);
        let (scope, places) = (Scope::of(agent), || strict().flat_map(|rule| &rule.paths));
        let stems: Vec<_> = places().flat_map(|pattern| pattern.stems(&scope)).collect();
        let mut index = Self {
            policy: policy.clone(),
            agent: agent.clone(),
            rules: rules.collect(),
            about: Default::default(),
            clueless: Default::default(),
            by_clue: HashMap::new(),
            recent: Default::default(),
            has_relays: policy.relay.iter().any(|rule| is_for_agent(&rule)),
            guarded: places().all(|pattern| !pattern.moves()).then(|| {
                stems.iter().flat_map(|stem| path::ancestors(stem)).map(Name::from).collect()
            }),
        };
        for pattern in policy.rules().flat_map(|rule| rule.paths.iter().chain(&rule.except)) {
            index.by_clue.extend(pattern.any_of.iter().flatten().map(|clue| (*clue, Vec::new())));
        }
        for (position, (_, rule)) in (0..).zip(&index.rules) {
            let clues: Option<Vec<_>> =
                rule.paths.iter().map(|pattern| pattern.clues(&scope)).collect();
            for clue in clues.iter().flatten().flatten() {
                index.by_clue.entry(*clue).or_default().push(position);
            }
            for act in Act::ALL.into_iter().filter(|act| rule.is_about(*act)) {
                index.about[act as usize].push(position);
                if clues.is_none() || rule.paths.is_empty() {
                    index.clueless[act as usize].push(position);
                }
            }
        }
        index.by_clue.values_mut().for_each(Vec::dedup);
        index
    }

    pub fn all_about(&self, act: Act) -> &Shortlist {
        &self.about[act as usize]
    }

    /// The rules that could be about `name` or one of its other paths, and the clues in those paths.
    pub fn shortlist(&self, act: Act, name: &[u8], aliases: &[Name]) -> Candidates {
        let (folder, rest) = name.split_at(path::parent(name).map_or(0, <[u8]>::len));
        let mut recent = self.recent[act as usize].borrow_mut();
        if recent.len() > MAX_RECENT {
            recent.clear();
        }
        let (rules, clues) = recent.entry_ref(folder).or_insert_with(|| {
            let mut found = (self.clueless[act as usize].clone(), Clues::new());
            self.add_by_clues(act, folder, &mut found);
            found
        });
        let mut found = (Shortlist::from_slice(rules), Clues::from_slice(clues));
        self.add_by_clues(act, rest, &mut found);
        for alias in aliases {
            self.add_by_clues(act, alias, &mut found);
        }
        found
    }

    fn add_by_clues(&self, act: Act, path: &[u8], (found, clues): &mut Candidates) {
        Clue::each_in(path, |clue| {
            let Some(positions) = self.by_clue.get(&clue).filter(|_| !clues.contains(&clue)) else {
                return;
            };
            clues.push(clue);
            for position in positions {
                if self.rules[*position as usize].1.is_about(act)
                    && let Err(at) = found.binary_search(position)
                {
                    found.insert(at, *position);
                }
            }
        });
    }

    pub fn rules<'a>(
        &'a self,
        shortlist: &'a Shortlist,
        wanted: Table,
    ) -> impl DoubleEndedIterator<Item = &'a Arc<Rule>> + Clone {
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
