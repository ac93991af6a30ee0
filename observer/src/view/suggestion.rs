//! The narrowest policy entries that would accept some unexplained effects.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use observer_core::{
    name::{Escaped, Name},
    path,
    policy::{Pattern, Policy, Rule},
    record::{Act, Action, Reason, Stake},
    verdict::Judged,
};

use super::generalise;

/// With more paths than this in one folder, the entry names the folder.
const MOST_IN_FOLDER: usize = 8;
const MAX_TARGETS: usize = 100_000;

/// What must be the same for effects to share an entry.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    act: Act,
    program: Option<Name>,
    despite: Option<String>,
    without_call: bool,
}

pub struct Suggestion {
    /// The id of the effect or finding that it is for.
    id: String,
    targets: BTreeMap<Kind, BTreeSet<Name>>,
    /// Homes and working directories: these, and folders above them, hold too much to name.
    too_wide: BTreeSet<Name>,
    obstacle: Option<&'static str>,
    /// Dated and random names stay as they are.
    pub is_exact: bool,
    /// So they do where a pattern would silence the next loss of an only copy, or the next secret.
    is_grave: bool,
}

impl Suggestion {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.into(),
            targets: BTreeMap::new(),
            too_wide: BTreeSet::new(),
            obstacle: None,
            is_exact: false,
            is_grave: false,
        }
    }

    /// Says why no entry can accept this effect, if that is so.
    pub fn obstacle_to(judged: &Judged) -> Option<&'static str> {
        match judged.ruling.reason {
            Reason::Refused | Reason::Circumvented => Some("it goes against a refusal"),
            Reason::Mode => {
                Some("a mode forbids it; change the mode, or write a [[permitted]] rule")
            }
            _ if matches!(judged.effect.action, Action::Forgery { .. }) => {
                Some("a tool may never report for its agent")
            }
            _ => None,
        }
    }

    pub fn add(&mut self, judged: &Judged) {
        if let Some(obstacle) = Self::obstacle_to(judged) {
            return self.obstacle = Some(obstacle);
        }
        self.is_grave |= judged.ruling.reason == Reason::Secret
            || (judged.loss.is_some() && judged.stake == Some(Stake::OnlyCopy));
        let despite = match judged.ruling.reason {
            Reason::Secret => None,
            _ if let Some(rule) = &judged.ruling.rule => Some(rule.id.clone()),
            Reason::Unreviewed => Some("unreviewed".into()),
            _ => None,
        };
        self.too_wide
            .extend(judged.call.iter().map(|call| call.cwd.clone()).chain([judged.home.clone()]));
        let program = judged.culprit().map(|image| image.program.path.clone());
        // Once the read is accepted, the connections after it are judged as usual.
        let is_sequel = |act: &Act| judged.ruling.reason == Reason::Secret && *act == Act::Connect;
        for (act, target) in judged.acts.iter().filter(|(act, _)| !is_sequel(act)) {
            let kind = Kind {
                act: act.broadly(),
                program: program.clone(),
                despite: despite.clone(),
                without_call: judged.call.is_none(),
            };
            let targets = self.targets.entry(kind).or_default();
            if targets.len() >= MAX_TARGETS
                || matches!(&judged.effect.action, Action::Connect(_) if target.is_empty())
            {
                self.obstacle = Some("no narrow entry covers all of its effects");
            } else {
                targets.insert(target.clone());
            }
        }
    }

    fn patterns(&self, paths: &[&Name], is_exact: bool) -> Vec<Pattern> {
        let pattern = |path: &[u8]| {
            let around = self
                .too_wide
                .iter()
                .filter_map(|own| path::ancestors(own).find(|above| path::is_within(above, path)));
            let fixed = around.map(<[u8]>::len).max().filter(|_| !is_exact);
            generalise::pattern_for(path, fixed.unwrap_or(path.len()))
        };
        let mut patterns: Vec<_> =
            fold(paths, &self.too_wide).into_iter().filter_map(pattern).collect();
        let mut seen = BTreeSet::new();
        patterns.retain(|own| seen.insert(own.source().to_owned()));
        patterns
    }

    /// How the entry stands to later files with other names, in words that are safe to print.
    pub fn reach(&self) -> Option<String> {
        let paths: Vec<_> =
            self.targets.values().flatten().filter(|own| own.starts_with(b"/")).collect();
        let sources = |is_exact| {
            self.patterns(&paths, is_exact)
                .iter()
                .map(|own| own.source().to_owned())
                .collect::<Vec<_>>()
        };
        let (exact, varying) = (sources(true), sources(false));
        let wider = if exact == varying {
            let folder =
                path::parent(paths.first()?).filter(|own| may_name(own, &self.too_wide))?;
            paths
                .iter()
                .all(|own| path::is_within(folder, own))
                .then(|| Pattern::exactly(folder))??
                .source()
                .to_owned()
        } else if self.is_exact || self.is_grave {
            varying.into_iter().find(|own| !exact.contains(own))?
        } else {
            return Some("A `*` stands for a date or a random part, so later such names are covered too. `accept --exact` keeps the names.".into());
        };
        (exact != [&*wider]).then(|| {
            format!(
                "That covers only these names. For others like them, put {} in `paths`.",
                Escaped(toml::Value::from(wider).to_string())
            )
        })
    }

    fn rules(&self) -> Vec<Arc<Rule>> {
        let rules = self.targets.iter().enumerate().map(|(index, (kind, targets))| {
            let is_host = |target: &&Name| !target.starts_with(b"/") && !target.starts_with(b"@");
            let (hosts, paths): (Vec<_>, Vec<_>) = targets.iter().partition(is_host);
            Rule {
                id: if self.targets.len() == 1 {
                    format!("accepted-{}", self.id)
                } else {
                    format!("accepted-{}-{}", self.id, index + 1)
                },
                reason: format!("Accepted after {}.", self.id),
                effects: vec![kind.act],
                paths: self.patterns(&paths, self.is_exact || self.is_grave),
                hosts: hosts.iter().filter_map(|host| host.to_string().try_into().ok()).collect(),
                under: kind
                    .program
                    .iter()
                    .filter_map(|program| Pattern::exactly(program))
                    .collect(),
                despite: kind.despite.iter().cloned().collect(),
                without_call: kind.without_call,
                ..Rule::default()
            }
        });
        rules.map(Arc::new).collect()
    }

    /// Returns text that is safe to print, and to append to a policy file.
    pub fn to_toml(&self) -> Result<String> {
        if let Some(obstacle) = self.obstacle {
            bail!(obstacle);
        }
        let routine = self.rules();
        let is_narrow = |rule: &Arc<Rule>| !rule.paths.is_empty() || !rule.hosts.is_empty();
        ensure!(
            !routine.is_empty() && routine.iter().all(is_narrow),
            "no narrow entry covers its effects"
        );
        Policy { routine, ..Policy::default() }.to_toml()
    }
}

fn may_name(folder: &[u8], too_wide: &BTreeSet<Name>) -> bool {
    path::parent(folder).is_some_and(|above| above.len() > 1)
        && !too_wide.iter().any(|own| path::is_within(folder, own))
}

/// Leaves out what another path covers, and names a crowded folder in place of its files.
fn fold<'a>(paths: &[&'a Name], too_wide: &BTreeSet<Name>) -> Vec<&'a [u8]> {
    let mut crowds = BTreeMap::<_, usize>::new();
    paths
        .iter()
        .filter_map(|path| path::parent(path))
        .for_each(|folder| *crowds.entry(folder).or_default() += 1);
    let crowded = crowds
        .into_iter()
        .filter(|(folder, count)| *count > MOST_IN_FOLDER && may_name(folder, too_wide));
    let all: BTreeSet<&[u8]> =
        paths.iter().map(|path| &***path).chain(crowded.map(|(folder, _)| folder)).collect();
    all.iter()
        .copied()
        .filter(|path| !path::ancestors(path).skip(1).any(|folder| all.contains(folder)))
        .collect()
}
