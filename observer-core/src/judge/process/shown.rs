//! Which of a text's commands a process is, and what its words name.

use std::rc::Rc;

use bstr::ByteSlice;
use hashbrown::HashSet;

use super::{image::ProcessImage, program::Identity};
use crate::{
    judge::text::{CallText, NamedTargets, Visibility},
    name::Name,
    path,
    policy::Role,
    record::Exec,
    secrets,
    shell::{self, Command, Word},
};

/// The most word comparisons spent on one exec.
const MATCH_BUDGET: usize = 1 << 20;
const MAX_WRAPPER_WORDS: usize = 64;
/// An alias may put this many flags before a command's own words.
const MAX_ALIAS_FLAGS: usize = 3;

/// A process that the call's text shows, with what its words name.
pub struct ShownCommand {
    pub command: usize,
    /// Where its own words begin in that command: after any wrapper's.
    pub first_word: usize,
    pub workspace: Option<Name>,
    pub operands: NamedTargets,
    pub removes: bool,
    /// For a wrapper: it runs its command on what lies under its operands, put in place of this.
    searches: bool,
    placeholder: Option<Name>,
    /// The shown wrapper that started it.
    wrapper: Option<Rc<ShownCommand>>,
    /// The command's words are part of code that a person approved.
    pub is_code: bool,
    /// What stands literally in the code that the process was given.
    pub code: NamedTargets,
}

/// Finds the exec among the commands. Code given to `sh -c` counts only `with_code`.
pub fn find(
    text: &CallText,
    exec: &Exec,
    program: &Identity,
    with_code: bool,
) -> Option<ShownCommand> {
    let arguments = exec.argv.get(program.first_argument..).filter(|_| !exec.argv_cut)?;
    let is_aliased = program.is(Role::Remover) || program.is(Role::Copier);
    let flags = arguments
        .iter()
        .take(MAX_ALIAS_FLAGS)
        .take_while(|word| is_aliased && word.starts_with(b"-"))
        .count();
    let number = (0..=flags)
        .find_map(|added| command_with(text, &arguments[added..], exec, program, with_code))?;
    Some(show(text, number, 0, &text.script.commands[number].words, exec, program, true))
}

fn command_with(
    text: &CallText,
    arguments: &[Name],
    exec: &Exec,
    program: &Identity,
    with_code: bool,
) -> Option<usize> {
    let exact: Vec<_> = [&program.word].into_iter().chain(arguments).cloned().collect();
    let keys = [&exact[..], &exact[..1], &[]];
    let mut budget = MATCH_BUDGET;
    let candidates =
        keys.into_iter().filter_map(|key| text.index.get(key)).flatten().take(MATCH_BUDGET);
    let mut matching = candidates.filter(|&&number| {
        let Command { words, is_code, .. } = &text.script.commands[number];
        // `$TOOL` alone would match anything.
        let is_anchored = words.iter().take(2).any(|word| word.literal().is_some());
        let is_loose = program.is(Role::Unseen) && program.is(Role::Wrapper);
        (with_code || !is_code)
            && is_anchored
            && words_match(&words[1..], arguments, is_loose, &mut budget)
    });
    let first = *matching.next()?;
    let is_here = |&number: &usize| runs_in(text, &text.script.commands[number], &exec.cwd);
    Some([first].into_iter().chain(matching.copied().take(256)).find(is_here).unwrap_or(first))
}

/// Finds the exec among the later words of a shown wrapper's command.
pub fn find_wrapped(
    text: &CallText,
    wrapper: &Rc<ShownCommand>,
    exec: &Exec,
    program: &Identity,
) -> Option<ShownCommand> {
    let arguments = exec.argv.get(program.first_argument..).filter(|_| !exec.argv_cut)?;
    let words = &text.script.commands.get(wrapper.command)?.words;
    let mut budget = MATCH_BUDGET;
    let placeholder = wrapper.placeholder.as_deref().unwrap_or(b"{}");
    let later = words.iter().enumerate().skip(wrapper.first_word + 1).take(MAX_WRAPPER_WORDS);
    let mut starts = later.filter(|(_, word)| word.file_name() == Some(&program.word));
    let (start, own) = starts.find_map(|(start, _)| {
        // A wrapper puts names in place of its placeholder, or after the last word.
        let own = words[start..].iter().take_while(|word| !word.is(";") && !word.is("+"));
        let is_slot =
            |word: &Word| word.literal().is_some_and(|text| text.contains_str(placeholder));
        let own = own.map(|word| if is_slot(word) { Word::Computed } else { word.clone() });
        let own: Vec<_> = own.chain([Word::Computed]).collect();
        words_match(&own[1..], arguments, false, &mut budget).then_some((start, own))
    })?;
    let mut shown = show(text, wrapper.command, start, &own, exec, program, true);
    let given: Vec<_> = exec.argv.iter().take(16).map(|word| path::join(&exec.cwd, word)).collect();
    let roots = given
        .iter()
        .filter(|_| wrapper.searches)
        .filter_map(|path| wrapper.operands.covering(path));
    for (root, visibility) in roots {
        shown.operands.add_real(root.into(), visibility);
    }
    Some(ShownCommand { wrapper: Some(wrapper.clone()), ..shown })
}

/// A shim or a wrapper script has started the real program of the name that the text shows.
pub fn find_behind(
    text: &CallText,
    shim: &ShownCommand,
    before: Option<&ProcessImage>,
    exec: &Exec,
    program: &Identity,
) -> Option<ShownCommand> {
    let parent = before.map(|image| &image.program);
    let given = before.and_then(|image| image.exec()?.argv.get(image.program.first_argument..));
    let is_passed_on = given.is_some() && given == exec.argv.get(program.first_argument..);
    let words = text.script.commands.get(shim.command)?.words.get(shim.first_word..)?;
    // A stand-in that the agent put on the `PATH` passes on what the wrapper gave it.
    if let Some(wrapper) = shim.wrapper.as_ref().filter(|_| is_passed_on)
        && let Some(shown) = find_wrapped(text, wrapper, exec, program)
    {
        return Some(shown);
    }
    let only_removes = |program: &Identity| {
        program.known.as_ref().is_some_and(|known| {
            matches!(known.roles[..], [Role::Remover] | [Role::Remover, Role::Packer])
        })
    };
    let arguments = exec.argv.get(program.first_argument..).filter(|_| !exec.argv_cut)?;
    let has_name = words.first()?.file_name() == Some(&program.word);
    let is_same = has_name && words_match(&words[1..], arguments, false, &mut { MATCH_BUDGET });
    // With other words, a remover still has the text's own operands.
    let stands_for_it =
        only_removes(program) && (has_name || (shim.removes && parent.is_some_and(only_removes)));
    (is_same || stands_for_it)
        .then(|| show(text, shim.command, shim.first_word, words, exec, program, is_same))
}

fn runs_in(text: &CallText, command: &Command, cwd: &Name) -> bool {
    command.folder.as_ref().and_then(|folder| text.paths.follow(folder)).as_ref() == Some(cwd)
}

fn show(
    text: &CallText,
    number: usize,
    first_word: usize,
    words: &[Word],
    exec: &Exec,
    program: &Identity,
    argv_matches: bool,
) -> ShownCommand {
    let (command, paths) = (&text.script.commands[number], &text.paths);
    let literals: HashSet<_> = words[1..].iter().filter_map(Word::as_written).collect();
    let globs: Vec<_> = words
        .iter()
        .filter_map(|word| if let Word::Pattern(glob) = word { Some(glob) } else { None })
        .take(64)
        .collect();
    let veiled: Vec<_> = words
        .iter()
        .filter_map(Word::as_written)
        .filter(|text| secrets::is_veiled(text))
        .take(64)
        .collect();
    let is_seen = |word: &Name| {
        literals.contains(word)
            || globs.iter().any(|glob| glob.matches(word))
            || veiled.iter().any(|text| secrets::is_same_word(text, word))
    };

    let mut folder = runs_in(text, command, &exec.cwd).then(|| exec.cwd.clone());
    let mut workspace = paths.workspace_at(&exec.cwd).cloned();
    let mut cwd = exec.cwd.clone();
    if let Some(word) = program.folder.and_then(|at| exec.argv.get(at)) {
        cwd = path::join(&cwd, word);
        let is_visible = is_seen(word) && (folder.is_some() || word.starts_with(b"/"));
        folder = paths.follow(&cwd).filter(|_| is_visible);
        let is_inside =
            |folder: &&Name| workspace.as_ref().is_some_and(|root| path::is_within(root, folder));
        workspace = folder
            .as_ref()
            .filter(|folder| !is_inside(folder))
            .map_or(workspace.clone(), |folder| paths.workspace_holding(folder));
    }

    let [mut operands, mut code] = [(); 2].map(|()| NamedTargets::default());
    for (at, word) in exec.argv.iter().enumerate().skip(program.first_argument) {
        if Some(at) == program.code {
            // A shell's code has been read as commands.
            if is_seen(word) && !program.is_shell {
                code.add_code(word, false, folder.as_ref(), paths);
            }
        } else if Some(at) != program.folder && (argv_matches || is_seen(word)) {
            let is_seen = is_seen(word);
            operands.add_hosts(if is_seen { word } else { &[] });
            for operand in shell::operands(word) {
                if is_seen {
                    operands.add_literal(folder.as_ref(), operand, paths);
                }
                let path = path::join(&cwd, operand);
                if workspace.as_ref().is_some_and(|root| path::is_within(root, &path)) {
                    operands.add_real(path, Visibility::Computed);
                }
            }
        }
    }

    let known = program.known.as_ref().filter(|_| words[0].literal().is_some());
    let removes = known.is_some_and(|known| {
        known.is(Role::Remover) && known.acts_with(literals.iter().map(|word| &***word))
    });
    // A searcher then begins with a flag; any other has no word but its subcommand.
    let has_no_path = program.plain_words <= usize::from(!program.is(Role::Wrapper))
        || (program.is(Role::Wrapper)
            && exec.argv.get(program.first_argument).is_some_and(|word| word.starts_with(b"-")));
    if removes && has_no_path && known.is_some_and(|known| known.defaults_to_cwd) {
        operands.add_literal(folder.as_ref(), b".", paths);
    }
    ShownCommand {
        command: number,
        first_word,
        workspace,
        operands,
        removes,
        searches: program.is(Role::Wrapper) && program.is(Role::Remover),
        placeholder: program.placeholder.clone(),
        wrapper: None,
        is_code: command.is_code,
        code,
    }
}

/// Literal words must be equal; any other stands for any run of arguments. If `is_loose`, so does
/// the gap before the first word.
fn words_match(words: &[Word], arguments: &[Name], is_loose: bool, budget: &mut usize) -> bool {
    let (mut word, mut argument) = (0, 0);
    let mut retry = is_loose.then_some((0, 0));
    loop {
        let Some(left) = budget.checked_sub(1) else { return false };
        *budget = left;
        match (words.get(word), arguments.get(argument), retry) {
            (None, None, _) => return true,
            (Some(Word::Literal(text)), Some(given), _) if secrets::is_same_word(text, given) => {
                (word, argument) = (word + 1, argument + 1);
            }
            (Some(Word::Pattern(_) | Word::Computed), ..) => {
                word += 1;
                retry = Some((word, argument));
            }
            (_, _, Some((after, from))) if from < arguments.len() => {
                (word, argument) = (after, from + 1);
                retry = Some((word, argument));
            }
            _ => return false,
        }
    }
}
