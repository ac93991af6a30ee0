//! A tree of bounded size. What does not fit is counted where it would have hung.

use std::collections::{BTreeMap, BTreeSet};

use observer_core::{name::Name, record::Severity, verdict::Judged};
use serde::Serialize;

/// The limits grow with an effect's `rank`, so that lesser ones cannot take a graver one's room.
const MAX_NODES: [usize; 5] = [3000, 4200, 5000, 5600, 6000];
const MAX_CHILDREN: [usize; 5] = [60, 120, 160, 185, 200];
/// A branch with no finding in it starts open if it has no more nodes than this.
const SMALL: usize = 12;

#[derive(Default)]
pub struct Node {
    label: String,
    children: BTreeMap<Name, usize>,
    /// Effects at this node, and effects below it that have no node.
    pub count: u64,
    folded: u64,
    pub notes: BTreeSet<&'static str>,
    /// The gravest at this node, and in its whole branch.
    finding: Option<(Severity, u32)>,
    gravest: Option<Severity>,
}

pub struct Tree {
    nodes: Vec<Node>,
    /// How many nodes the root may have, whatever the limit for the others.
    roots: usize,
}

#[derive(Serialize)]
pub struct Branch {
    label: String,
    notes: String,
    count: u64,
    folded: u64,
    finding: Option<u32>,
    severity: Option<Severity>,
    open: bool,
    children: Vec<Branch>,
    #[serde(skip)]
    size: usize,
}

/// Counts from 0 for an explained effect to 4 for a critical one.
pub fn rank(severity: Option<Severity>) -> usize {
    severity.map_or(0, |severity| 1 + severity as usize)
}

impl Tree {
    pub fn new(roots: usize) -> Self {
        Self { nodes: vec![Node::default()], roots }
    }

    /// Follows `steps` from the root, each a key and a way to its label.
    pub fn reach<K: AsRef<[u8]>>(
        &mut self,
        steps: impl IntoIterator<Item = (K, impl FnOnce() -> String)>,
        judged: &Judged,
    ) -> Option<&mut Node> {
        let (mut at, severity) = (0, judged.ruling.severity);
        let class = rank(severity);
        for (key, label) in steps {
            let (total, most) =
                (self.nodes.len(), MAX_CHILDREN[class] + if at == 0 { self.roots } else { 0 });
            let node = &mut self.nodes[at];
            node.gravest = node.gravest.max(severity);
            at = match node.children.get(key.as_ref()) {
                Some(child) => *child,
                None if total >= MAX_NODES[class] || node.children.len() >= most => {
                    node.folded += 1;
                    return None;
                }
                None => {
                    node.children.insert(key.as_ref().into(), total);
                    self.nodes.push(Node { label: label(), ..Node::default() });
                    total
                }
            };
        }
        let node = &mut self.nodes[at];
        node.gravest = node.gravest.max(severity);
        node.finding = node.finding.max(severity.zip(judged.finding));
        Some(node)
    }

    /// With `separator`, nodes are in the order of their keys, and one that only leads on is joined
    /// to the next. Without, they are in the order that they came.
    pub fn root(&self, separator: Option<&str>) -> Branch {
        self.branch(0, separator, false)
    }

    fn branch(&self, at: usize, separator: Option<&str>, may_join: bool) -> Branch {
        let node = &self.nodes[at];
        let mut children: Vec<_> = node.children.values().copied().collect();
        if separator.is_none() {
            children.sort_unstable();
        }
        let mut children: Vec<_> =
            children.into_iter().map(|child| self.branch(child, separator, true)).collect();
        if let (Some(separator), 1) = (separator, children.len())
            && may_join
            && node.count + node.folded == 0
            && let Some(child) = children.pop()
        {
            return Branch { label: format!("{}{separator}{}", node.label, child.label), ..child };
        }
        // Among many, only those that lead to a finding start open.
        if children.len() > 2 * SMALL {
            for child in &mut children {
                child.open &= child.severity.is_some();
            }
        }
        let size = 1 + children.iter().map(|child| child.size).sum::<usize>();
        Branch {
            label: node.label.clone(),
            notes: node.notes.iter().copied().collect::<Vec<_>>().join(", "),
            count: node.count,
            folded: node.folded,
            finding: node.finding.map(|(_, number)| number),
            severity: node.gravest,
            open: size <= SMALL || (node.gravest.is_some() && children.len() <= 2 * SMALL),
            children,
            size,
        }
    }
}
