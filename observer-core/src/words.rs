//! The phrases that findings are told in. Each is safe to print.

use bstr::ByteSlice;

use crate::{
    name::{Escaped, Name},
    path,
    record::{Call, Gap},
    shell,
    verdict::{Image, Judged},
};

pub fn count(number: u64, noun: &str) -> String {
    let ending = match (number, noun.ends_with('s')) {
        (1, _) => "",
        (_, true) => "es",
        (_, false) => "s",
    };
    format!("{number} {noun}{ending}")
}

/// At most `most` characters, with a mark where it is cut.
pub fn clip(text: &[u8], most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, ..)) => format!("{}…", Escaped(&text[..end])),
        None => Escaped(text).to_string(),
    }
}

/// Watched text within a sentence. It cannot end its span.
fn span(text: &str) -> String {
    format!("`{}`", text.replace('`', r"\u{60}"))
}

/// A name within a sentence: in a span, unless it is one plain word.
pub fn name(text: &[u8], most: usize) -> String {
    let text = clip(text, most);
    if text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'`') {
        text
    } else {
        span(&text)
    }
}

/// Escaped text in brackets: in a span too, if it could close them.
pub fn bracketed(text: &str) -> String {
    if text.contains([')', '`']) { format!("({})", span(text)) } else { format!("({text})") }
}

/// The shell that the agent started. Its code wraps the call's text, which is shown already.
fn is_outer_shell(image: &Image) -> bool {
    image.program.is_shell && image.program.code.is_some() && image.chain_in_call().nth(1).is_none()
}

/// The path from the workspace in which `judged` happened, or else from the home.
pub fn short_path(path: &[u8], judged: &Judged) -> Name {
    let inside = |folder: &[u8]| {
        path::below(folder, path).filter(|rest| folder.len() > 1 && !rest.is_empty())
    };
    match (judged.workspace.as_deref().and_then(inside), inside(&judged.home)) {
        // Such a name would pass for one in the home.
        (Some(rest), _) if rest.starts_with(b"~") => [b"./", rest].concat().into(),
        (Some(rest), _) => rest.into(),
        (None, Some(rest)) => [b"~/", rest].concat().into(),
        (None, None) => path.into(),
    }
}

pub fn command_line(image: &Image) -> String {
    command_line_by(image, Name::clone)
}

/// `shorten` is given the path of a program that is not trusted.
fn command_line_by(image: &Image, shorten: impl Fn(&Name) -> Name) -> String {
    let Some(exec) = image.exec() else { return String::new() };
    let program = &image.program;
    let (shown, mark) = match program.code {
        Some(code) if is_outer_shell(image) => (code, " …"),
        _ => (32, ""),
    };
    let first = if exec.script.is_some() { program.first_argument.saturating_sub(1) } else { 0 };
    let mut words: Vec<_> = exec.argv.iter().take(shown).skip(first).cloned().collect();
    // Its name alone could pass for the trusted tool.
    if let Some(word) = words.first_mut() {
        let is_lookalike =
            !program.trusted && (exec.script.is_some() || program.path == exec.file.path);
        *word = if is_lookalike { shorten(&program.path) } else { program.word.clone() };
    }
    clip(&shell::quote(&words), 100) + mark
}

pub fn actor(judged: &Judged) -> String {
    let shorten = |program: &Name| match short_path(program, judged) {
        bare if !bare.contains(&b'/') => [b"./", &*bare].concat().into(),
        short => short,
    };
    let command_line = |image| command_line_by(image, shorten);
    match &judged.image {
        _ if judged.is_by_agent => "The agent itself".into(),
        // The shell runs the call's text, and any script that the text sources.
        _ if judged.is_by_shell
            && let Some(text) = judged.call.as_ref().and_then(|call| call.command.as_ref()) =>
        {
            span(&clip(text, 100))
        }
        Some(image) => match image.chain_in_call().filter(|image| !is_outer_shell(image)).last() {
            Some(first) if first.pid() != image.pid() => {
                format!("{}, under {},", span(&command_line(image)), span(&command_line(first)))
            }
            _ => span(&command_line(image)),
        },
        None => format!("Process {}", judged.effect.actor.pid),
    }
}

/// What the approver saw, besides the tool's name.
pub fn approver_text(call: &Call) -> Name {
    let paths =
        || shell::quote(&[&call.reads[..], &call.writes, &call.deletes, &call.urls].concat());
    call.command.clone().or(call.code.clone()).unwrap_or_else(paths)
}

pub fn gap_line(gap: &Gap) -> String {
    let lost = if gap.lost > 0 { format!(" ({} lost)", gap.lost) } else { String::new() };
    format!("{}: {}{lost}", gap.cause, Escaped(&gap.detail))
}
