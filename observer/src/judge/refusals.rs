//! What refused calls asked for, until a refusal lapses.

use std::{collections::BTreeMap, net::SocketAddr, ops::Bound, rc::Rc};

use bstr::ByteSlice;
use hashbrown::HashMap;

use super::{
    calls::{Call, Family},
    ground::Ground,
    ledger::Age,
    targets::Targets,
};
use crate::{
    name::Name,
    path,
    policy::{Act, Policy, Role},
    record::{By, CallNumber, Outcome, Time},
    shell::{self, Command, Glob, Word},
};

const MAX_ASKS_OF_CALL: usize = 4096;
const MAX_ASKS_OF_TARGET: usize = 16;
const MAX_TARGETS: usize = 64 * 1024;

struct Ask {
    act: Act,
    target: Name,
    /// Narrows it to what matches below the target.
    only: Option<Rc<Glob>>,
}

struct Refusal {
    ask: Ask,
    call: CallNumber,
    by: By,
    time: Time,
}

#[derive(Default)]
pub struct Refusals {
    standing: HashMap<Family, BTreeMap<Name, Vec<Refusal>>>,
}

/// On this machine, each port is another party.
pub fn address_target(address: SocketAddr) -> Name {
    let target =
        if address.ip().is_loopback() { address.to_string() } else { address.ip().to_string() };
    target.as_str().into()
}

impl Refusals {
    /// Takes in the call's present decision. False if refusals had to be forgotten.
    pub fn note(&mut self, call: &Call, was_refused: bool, policy: &Policy, now: Time) -> bool {
        let decision = call.decision.borrow();
        if was_refused {
            self.lapse(call.family, |refusal| refusal.call == call.number());
        }
        if decision.outcome == Outcome::Refused {
            let standing = self.standing.entry(call.family).or_default();
            for ask in asks(call, policy) {
                let same = standing.entry(ask.target.clone()).or_default();
                same.drain(..(same.len() + 1).saturating_sub(MAX_ASKS_OF_TARGET));
                same.push(Refusal { ask, call: call.number(), by: decision.by, time: now });
            }
            if self.standing.values().map(BTreeMap::len).sum::<usize>() > MAX_TARGETS {
                self.standing.clear();
                return false;
            }
        } else if decision.is_approved_by_person() && self.standing.contains_key(&call.family) {
            let approved: HashMap<_, _> = asks(call, policy)
                .into_iter()
                .map(|ask| ((ask.act, ask.target), ask.only))
                .collect();
            self.lapse(call.family, |Refusal { ask, .. }| {
                path::ancestors(&ask.target).any(|target| {
                    let is_same = target.len() == ask.target.len();
                    approved.get(&(ask.act, target.into())).is_some_and(|only| {
                        match (only, &ask.only) {
                            (None, _) => is_same || ask.act == Act::Delete,
                            (Some(approved), refused) => {
                                is_same
                                    && refused.as_ref().is_some_and(|refused| {
                                        refused.source() == approved.source()
                                    })
                            }
                        }
                    })
                })
            });
        }
        true
    }

    pub fn lapse_those_by(&mut self, by: By, family: Family) {
        self.lapse(family, |refusal| refusal.by == by);
    }

    fn lapse(&mut self, family: Family, has_lapsed: impl Fn(&Refusal) -> bool) {
        let Some(standing) = self.standing.get_mut(&family) else { return };
        standing.retain(|_, refusals| {
            refusals.retain(|refusal| !has_lapsed(refusal));
            !refusals.is_empty()
        });
        if standing.is_empty() {
            self.standing.remove(&family);
        }
    }

    /// The refused call, from before `since`, that asked for this.
    pub fn asked_for(
        &self,
        family: Family,
        since: Time,
        act: Act,
        target: &[u8],
        age: Age,
    ) -> Option<CallNumber> {
        let standing = self.standing.get(&family)?;
        let above = path::ancestors(target).filter_map(|folder| standing.get(folder));
        // Moving a folder away takes what is in it too.
        let start = [target, b"/"].concat();
        let below = standing.range::<[u8], _>((Bound::Included(&*start), Bound::Unbounded));
        let below = below
            .take_while(|(path, _)| path.starts_with(&start))
            .take(MAX_ASKS_OF_TARGET)
            .map(|(_, refusals)| refusals);
        let refusal = above.chain(below).flatten().find(|Refusal { ask, time, .. }| {
            let is_covered = match (path::below(&ask.target, target), &ask.only) {
                (Some(rest), Some(glob)) => path::ancestors(rest).any(|rest| glob.matches(rest)),
                (Some(rest), None) => rest.is_empty() || act == Act::Delete,
                (None, _) => act == Act::Delete,
            };
            let came_later = act == Act::Delete && matches!(age, Age::New(born) if born > *time);
            ask.act == act.broadly() && *time <= since && is_covered && !came_later
        });
        refusal.map(|refusal| refusal.call)
    }
}

fn asks(call: &Call, policy: &Policy) -> Vec<Ask> {
    let text = &call.text;
    let mut asks = Vec::new();
    let mut hosts = Targets::default();
    let mut removed_by_code = Targets::default();
    let mut read_code = |code: &[u8], folder: Option<&Name>, is_shell| {
        if policy
            .program
            .iter()
            .flat_map(|program| &program.removing_words)
            .any(|word| code.contains_str(word))
        {
            removed_by_code.add_code(code, is_shell, folder, &text.ground);
        }
    };
    let record = call.record();
    record
        .code
        .iter()
        .filter(|_| text.unreadable.is_none())
        .for_each(|code| read_code(code, Some(&record.cwd), record.types_into.is_some()));
    for command in &text.script.commands {
        command.words.iter().filter_map(Word::as_written).for_each(|word| hosts.add_hosts(word));
        if asks.len() < MAX_ASKS_OF_CALL {
            command_asks(command, &text.ground, policy, &mut asks, &mut read_code);
        }
    }
    for document in &text.script.documents {
        let reader = document
            .reader
            .and_then(|index| text.script.commands.get(index)?.words.first()?.file_name());
        if let Some(reader) = reader
            .and_then(|name| policy.program_named(name))
            .filter(|reader| reader.is(Role::Interpreter))
        {
            read_code(&document.text, document.folder.as_ref(), reader.is(Role::Shell));
        }
    }
    let mut code_redirects = Targets::default();
    text.script
        .redirects
        .iter()
        .filter(|redirect| redirect.is_code)
        .for_each(|redirect| code_redirects.add_literal(None, &redirect.path, &text.ground));
    for (act, targets) in [
        (Act::Write, &text.redirects),
        (Act::Write, &code_redirects),
        (Act::Write, &text.writes),
        (Act::Delete, &text.deletes),
        (Act::Delete, &removed_by_code),
    ] {
        asks.extend(targets.paths().map(|path| Ask { act, target: path.clone(), only: None }));
    }
    let addresses = hosts
        .addresses
        .iter()
        .chain(&text.writes.addresses)
        .chain(&text.code.addresses)
        .chain(&text.documents.addresses);
    asks.extend(addresses.map(|address| Ask {
        act: Act::Connect,
        target: address_target(*address),
        only: None,
    }));
    let names = hosts.url_hosts.iter().chain(&text.writes.url_hosts).chain(&text.code.url_hosts);
    asks.extend(names.map(|name| Ask {
        act: Act::Connect,
        target: name.as_str().into(),
        only: None,
    }));
    asks.truncate(MAX_ASKS_OF_CALL);
    asks
}

/// Nothing ran, so here a program is known by its word alone.
fn command_asks(
    command: &Command,
    ground: &Ground,
    policy: &Policy,
    asks: &mut Vec<Ask>,
    read_code: &mut impl FnMut(&[u8], Option<&Name>, bool),
) {
    let known_at = |at: usize| policy.program_named(command.words.get(at)?.file_name()?);
    let only_wraps = |at: usize| {
        known_at(at).is_none_or(|known| known.is(Role::Wrapper) && !known.is(Role::Remover))
    };
    let at = if known_at(0).is_some() {
        (0..command.words.len().min(16)).find(|&at| !only_wraps(at))
    } else {
        None
    };
    let Some((program, words)) = at.and_then(|at| Some((known_at(at)?, &command.words[at + 1..])))
    else {
        return;
    };
    let literals = || words.iter().filter_map(Word::literal).map(|word| &**word);
    if program.is(Role::Interpreter) && !program.is(Role::Shell) {
        literals().for_each(|code| read_code(code, command.folder.as_ref(), false));
    }
    if !program.acts_with(literals()) {
        return;
    }
    let is_operand = |word: &&Word| {
        word.literal().is_none_or(|text| {
            !text.starts_with(b"-")
                && !program.only_with.iter().any(|verb| verb.as_bytes() == &**text)
        })
    };
    let mut operands: Vec<_> = words.iter().filter(is_operand).collect();
    let mut filter = None;
    if program.is(Role::Wrapper) {
        // Its roots come first, then its tests.
        let tests = words.iter().position(|word| !is_operand(&word)).unwrap_or(words.len());
        operands.truncate(tests);
        let name = words
            .iter()
            .skip_while(|word| !program.filter_flag.as_ref().is_some_and(|flag| word.is(flag)))
            .nth(1)
            .and_then(Word::literal);
        filter = name.map(|glob| Rc::new(Glob::new(format!("**/{}", glob.to_str_lossy()))));
    }
    let last = if program.is(Role::Copier) { operands.pop() } else { None };
    // The last operand may be a folder, in which the others keep their names.
    let copies = operands
        .iter()
        .filter_map(|word| Some([last?.literal()?, &b"/"[..], word.file_name()?].concat()));
    let copies: Vec<_> =
        copies.take(MAX_ASKS_OF_CALL).map(|path| Word::Literal(path.into())).collect();
    let act = if program.is(Role::Remover) {
        Some(Act::Delete)
    } else {
        program.is(Role::Writer).then_some(Act::Write)
    };
    let acts = operands
        .into_iter()
        .filter_map(|word| Some((act?, word)))
        .chain(last.into_iter().chain(&copies).map(|word| (Act::Write, word)));
    for (act, word) in acts.take(MAX_ASKS_OF_CALL) {
        let (text, only) = match word {
            Word::Literal(text) if shell::operands(text).next().is_some() => (text, filter.clone()),
            Word::Pattern(glob) => (&glob.stem, Some(Rc::new(glob.below_stem()))),
            _ => continue,
        };
        let mut targets = Targets::default();
        targets.add_literal(command.folder.as_ref(), text, ground);
        asks.extend(targets.paths().map(|path| Ask {
            act,
            target: path.clone(),
            only: only.clone(),
        }));
    }
}
