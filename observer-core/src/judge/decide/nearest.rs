//! The routine rule that came closest to explaining an effect. Finding it means trying every rule,
//! so a flood of like effects shares one answer.

use std::{rc::Rc, sync::Arc};

use crate::{
    judge::{
        case::{Case, Index, Shortlist, Target, nearest_rule},
        memory::TrackedCall,
    },
    name::Name,
    path,
    policy::Rule,
    record::{Act, CallNumber, Time},
};

type Nearest = Option<(Arc<Rule>, String)>;

/// Effects that agree in this differ only in names that hold no clue to another rule.
#[derive(PartialEq)]
struct Likeness {
    /// The process's id, start and count of execs.
    process: (u32, Time, u16),
    call: Option<CallNumber>,
    is_approved: bool,
    act: Act,
    is_older: bool,
    shortlist: Shortlist,
}

struct Answer {
    likeness: Likeness,
    name: Name,
    index: Rc<Index>,
    nearest: Nearest,
}

#[derive(Default)]
pub struct NearestRules(Option<Answer>);

impl NearestRules {
    pub fn find(&mut self, case: &Case, target: &Target) -> Nearest {
        // Hosts and programs are not alike for having a folder in common.
        if matches!(target.act, Act::Connect | Act::Exec) {
            return nearest_rule(case, target);
        }
        let actor = &case.effect.actor;
        let likeness = Likeness {
            process: (actor.pid, actor.start, actor.image),
            call: case.call().map(TrackedCall::number),
            is_approved: case.is_approved_by_person(),
            act: target.act,
            is_older: target.is_older(),
            shortlist: target.shortlist.clone(),
        };
        self.0.take_if(|last| {
            last.likeness != likeness
                || path::parent(&last.name) != path::parent(&target.name)
                || !Rc::ptr_eq(&last.index, &case.index)
        });
        let answer = self.0.get_or_insert_with(|| Answer {
            likeness,
            name: target.name.clone(),
            index: case.index.clone(),
            nearest: nearest_rule(case, target),
        });
        answer.nearest.clone()
    }
}
