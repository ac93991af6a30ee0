//! Holds the policy's rules against one thing that an effect did.

use std::sync::Arc;

use super::{index::Table, target::Target, view::Case};
use crate::{
    judge::{
        facts::FactKind,
        memory::{Age, Owner},
        process::{ProcessImage, ShellRole},
    },
    path,
    policy::{Host, Pattern, Role, Rule, Scope, is_listed},
    record::Act,
};

/// A subcommand or a target stands among the first words of its command.
const MAX_ASKING_WORDS: usize = 32;

/// The first condition of a rule that does not hold. A later one means a nearer miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Miss {
    #[strum(to_string = "it is for other programs")]
    Program,
    #[strum(to_string = "the process did not write the file anew")]
    NotRewritten,
    #[strum(to_string = "it is for another place or host")]
    Target,
    #[strum(to_string = "it is only for what the conversation itself made")]
    Age,
    #[strum(
        to_string = "the program is fileless, gains privilege, or acts where the sensor cannot see"
    )]
    SpecialProgram,
    #[strum(to_string = "the program was not started by the call's own text")]
    NotShown,
    #[strum(to_string = "the program was given a URL that the call's text does not have")]
    UnseenUrl,
    #[strum(to_string = "a package's install script did this")]
    InstallScript,
    #[strum(to_string = "no person approved the call")]
    NoPerson,
    #[strum(to_string = "no allowed call owns the process")]
    NoCall,
}

fn require(holds: bool, otherwise: Miss) -> Result<(), Miss> {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub fn first_rule(case: &Case, table: Table, target: &Target) -> Option<Arc<Rule>> {
    first_rule_that(case, |_| true, table, target)
}

pub fn first_rule_that(
    case: &Case,
    is_wanted: impl Fn(&Rule) -> bool,
    table: Table,
    target: &Target,
) -> Option<Arc<Rule>> {
    let mut rules = case.index.rules(&target.shortlist, table);
    rules
        .find(|rule| {
            is_wanted(rule) && is_relevant(case, rule, target) && check(case, rule, target).is_ok()
        })
        .cloned()
}

/// Of the routine rules for the target's place or host, the one that came closest, and why it did not apply.
pub fn nearest_rule(case: &Case, target: &Target) -> Option<(Arc<Rule>, String)> {
    let rules = case.index.rules(&target.shortlist, Table::Routine);
    let is_near = |rule: &&Arc<Rule>| {
        let has_place = !rule.paths.is_empty() || !rule.hosts.is_empty();
        (has_place || target.act == Act::Exec)
            && is_relevant(case, rule, target)
            && is_target_of(case, rule, target)
    };
    let misses = rules
        .filter(is_near)
        .map(|rule| (rule, check(case, rule, target).err().unwrap_or(Miss::NoCall)));
    // A rule for some other program says nothing of this effect.
    let misses = misses.filter(|(_, miss)| *miss != Miss::Program);
    misses.rev().max_by_key(|(_, miss)| *miss).map(|(rule, miss)| (rule.clone(), miss.to_string()))
}

fn is_relevant(case: &Case, rule: &Rule, target: &Target) -> bool {
    (!rule.container_only || target.is_container_only)
        && (!rule.proxy_request || case.connection.is_proxy_request)
        && (rule.tools.is_empty()
            || case.call().is_some_and(|call| is_listed(&rule.tools, &call.record().tool)))
}

fn check(case: &Case, rule: &Rule, target: &Target) -> Result<(), Miss> {
    let is_for_any_program = rule.programs.is_empty() && rule.roles.is_empty();
    let tools = || {
        case.process
            .tools()
            .filter(|tool| {
                let program = &tool.image.program;
                is_for_any_program
                    || rule.programs.iter().any(|wanted| program.answers_to(wanted))
                    || rule.roles.iter().any(|role| program.is(*role))
            })
            .filter(|tool| {
                !rule.asks_of_arguments()
                    || tool
                        .image
                        .exec()
                        .is_some_and(|exec| rule.fits(&tool.image.program.arguments(exec)))
            })
    };
    let shown = if is_for_any_program && !rule.shown && !rule.asks_of_arguments() {
        Some(true)
    } else {
        tools().map(|tool| tool.shown).max()
    };
    require(shown.is_some() && is_done_by(case, rule, target), Miss::Program)?;
    require(rule.asked.is_empty() || is_asked(case, &rule.asked), Miss::Program)?;
    require(!rule.rewritten || case.knows(FactKind::Rewrite), Miss::NotRewritten)?;
    require(is_target_of(case, rule, target), Miss::Target)?;
    require(!rule.named_after_program || is_own(case, rule, target), Miss::Program)?;
    require(rule.older.is_none_or(|older| older != matches!(target.age, Age::New(_))), Miss::Age)?;
    let is_specific = !is_for_any_program || !rule.paths.is_empty() || !rule.under.is_empty();
    require(
        is_specific || target.act != Act::Exec || !runs_special_program(case),
        Miss::SpecialProgram,
    )?;
    require(!rule.shown || shown == Some(true), Miss::NotShown)?;
    require(
        !rule.urls_in_text || tools().any(|tool| has_urls_in_text(case, &tool.image)),
        Miss::UnseenUrl,
    )?;
    require(
        rule.install_script.is_none_or(|wanted| wanted == case.process.is_install_script),
        Miss::InstallScript,
    )?;
    require(!rule.person || case.is_approved_by_person(), Miss::NoPerson)
}

fn is_asked(case: &Case, wanted: &[String]) -> bool {
    let (Some(call), Some(shown)) = (case.call(), &case.process.shown) else { return false };
    let command = call.text.script.commands.get(shown.command);
    let words =
        command.into_iter().flat_map(|command| command.words.iter().skip(shown.first_word + 1));
    words.take(MAX_ASKING_WORDS).any(|word| wanted.iter().any(|wanted| word.is(wanted)))
}

fn has_urls_in_text(case: &Case, image: &ProcessImage) -> bool {
    let (Some(call), Some(exec)) = (case.call(), image.exec()) else { return false };
    *image.has_urls_in_text.get_or_init(|| call.text.has_urls_of(exec))
}

/// Whether the target lies in a folder that is named after a program which the process works for.
fn is_own(case: &Case, rule: &Rule, target: &Target) -> bool {
    let scope = scope(case, target);
    target.names().any(|name| {
        // In `~/.config/tool`, the name that counts is `tool` and not `.config`.
        let stems = rule.paths.iter().flat_map(|pattern| pattern.stems(&scope));
        let inside =
            stems.filter_map(|stem| path::below(&stem, name)).min_by_key(|rest| rest.len());
        inside.and_then(|inside| path::components(inside).next()).is_some_and(|folder| {
            case.process.installed_programs().any(|program| program.lends_name_to(folder))
        })
    })
}

fn runs_special_program(case: &Case) -> bool {
    let is_unseen = case.process.image.as_ref().is_some_and(|image| image.program.is(Role::Unseen));
    case.exec().is_some_and(|exec| exec.fileless || exec.gains_privilege || is_unseen)
}

fn is_done_by(case: &Case, rule: &Rule, target: &Target) -> bool {
    let process = &case.process;
    let is = |who: &String| match &**who {
        "agent" => case.is_by_agent || process.is_front_end(),
        "call" => !case.is_by_agent && process.owner.call().is_some(),
        "service" => !case.is_by_agent && (process.is_serving || process.owner.call().is_none()),
        "pre-shell" => process.role == ShellRole::Fresh,
        "step" => process.role == ShellRole::Step,
        "no-call" => !case.is_by_agent && matches!(process.owner, Owner::Nobody),
        "shell" => {
            matches!(process.role, ShellRole::Shell | ShellRole::Step | ShellRole::Shown)
        }
        helper => process.branch.helper.get().is_some_and(|own| own.id == helper),
    };
    let is_under = |pattern: &Pattern| {
        let mut chain = process.image.iter().flat_map(|image| image.chain());
        chain.any(|image| pattern.matches(&image.program.path, &scope(case, target)))
    };
    (rule.who.is_empty() || rule.who.iter().any(is))
        && (rule.under.is_empty() || rule.under.iter().any(is_under))
}

fn is_target_of(case: &Case, rule: &Rule, target: &Target) -> bool {
    if rule.paths.is_empty() && rule.hosts.is_empty() && rule.except.is_empty() {
        return true;
    }
    if let Some(address) = target.address {
        return rule.hosts.iter().any(|host| match host {
            Host::Relayed => case.hosts.was_relayed(address.ip(), &case.connection.host_names),
            Host::Loopback if case.connection.is_relay => false,
            _ => {
                host.matches(address, &case.connection.host_names, &case.effect, &case.index.agent)
            }
        });
    }
    let scope = scope(case, target);
    let matches = |patterns: &[Pattern]| {
        let mut possible = patterns.iter().filter(|own| own.may_match_by(&target.clues));
        possible.any(|pattern| target.names().any(|name| pattern.matches(name, &scope)))
    };
    let has_pid = || {
        case.first_name()
            .ends_with(format!(".{}", case.process.branch.root_own_id.get()).as_bytes())
    };
    (matches(&rule.paths) || (rule.paths.is_empty() && rule.hosts.is_empty()))
        && !matches(&rule.except)
        && (!rule.ends_in_shell_pid || has_pid())
}

/// The secret that the target is.
pub fn secret<'a>(case: &'a Case, target: &Target) -> Option<&'a Arc<Rule>> {
    let scope = scope(case, target);
    case.index.policy.secret.iter().find(|rule| rule.covers(target.names(), &scope))
}

/// Whether the process is one of those that the secret is there for.
pub fn is_user_of(case: &Case, secret: &Rule, target: &Target) -> bool {
    let names_any = !secret.programs.is_empty()
        || !secret.roles.is_empty()
        || !secret.under.is_empty()
        || !secret.who.is_empty();
    names_any && check(case, secret, target).is_ok()
}

/// The place that the target is in, among those that any call may change which names them.
pub fn runs_later(case: &Case, target: &Target) -> Option<Arc<Rule>> {
    if !matches!(target.act, Act::Write | Act::Replace | Act::Chmod) || target.is_container_only {
        return None;
    }
    first_rule_that(case, |rule| rule.unless_named, Table::Protected, target).or_else(|| {
        let mut folders = case.call()?.record().hook_folders.iter();
        folders.find(|folder| path::is_within(folder, &target.name))?;
        case.index.policy.protected.iter().find(|rule| rule.with_git_hooks).cloned()
    })
}

/// The protected place that the target changes, or that a rename takes along.
pub fn protection(case: &Case, target: &Target) -> Option<Arc<Rule>> {
    // Making an empty folder, or removing what the conversation made, takes no control.
    let is_harmless = target.act == Act::Mkdir
        || (target.is_container_only && target.act != Act::Exec)
        || (target.act == Act::Delete && (target.is_folder || matches!(target.age, Age::New(_))));
    if is_harmless {
        return None;
    }
    let holds = |rule: &&Arc<Rule>| {
        let scope = scope(case, target);
        let mut stems = rule.paths.iter().flat_map(|pattern| pattern.stems(&scope));
        !rule.unless_named
            && is_relevant(case, rule, target)
            && is_done_by(case, rule, target)
            && stems.any(|stem| target.names().any(|name| path::is_within(name, &stem)))
    };
    first_rule_that(case, |rule| !rule.unless_named, Table::Protected, target).or_else(|| {
        let may_hold =
            case.is_rename() && target.names().any(|name| case.index.may_hold_protected(name));
        may_hold.then(|| {
            case.index
                .rules(case.index.all_about(target.act), Table::Protected)
                .find(holds)
                .cloned()
        })?
    })
}

pub fn scope<'s>(case: &'s Case, target: &Target) -> Scope<'s> {
    // The shell itself may be in any of the folders that the text enters.
    let paths = case.process.owner.call().map(|call| &call.text.paths);
    let around = paths
        .filter(|_| case.process.role == ShellRole::Shell)
        .and_then(|paths| paths.workspace_around(&target.name));
    let cwd = case.process.image.as_ref().and_then(|image| Some(&image.exec()?.cwd));
    Scope { agent: &case.index.agent, workspace: around.or(case.process.workspace.as_ref()), cwd }
}
