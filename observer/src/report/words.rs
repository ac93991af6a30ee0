//! The phrases that every form of output shares. Each is safe to print.

use bstr::ByteSlice;
use nix::errno::Errno;

use super::target_of;
use crate::{
    judge::{Image, Judged, Reason, Relation},
    name::{Inert, Name},
    record::{Action, By, Call, Decision, Mode, ModeChange, Outcome, Screened, Screening},
    shell,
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
        Some((end, ..)) => format!("{}…", Inert(&text[..end])),
        None => Inert(text).to_string(),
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

/// Inert text in brackets: in a span too, if it could close them.
pub fn bracketed(text: &str) -> String {
    if text.contains([')', '`']) { format!("({})", span(text)) } else { format!("({text})") }
}

/// The shell that the agent started. Its code wraps the call's text, which is shown already.
fn is_outer_shell(image: &Image) -> bool {
    image.program.is_shell && image.program.code.is_some() && image.chain_in_call().nth(1).is_none()
}

pub fn command_line(image: &Image) -> String {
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
        *word = if is_lookalike { program.path.clone() } else { program.word.clone() };
    }
    clip(&shell::quote(&words), 100) + mark
}

pub fn actor(judged: &Judged) -> String {
    match &judged.image {
        _ if judged.is_by_agent => "The agent itself".into(),
        _ if judged.is_by_shell => "The call's shell".into(),
        Some(image) => match image.chain_in_call().filter(|image| !is_outer_shell(image)).last() {
            Some(first) if first.pid() != image.pid() => {
                format!("{}, under {},", span(&command_line(image)), span(&command_line(first)))
            }
            _ => span(&command_line(image)),
        },
        None => format!("Process {}", judged.effect.actor.pid),
    }
}

/// From the call's shell, or else the agent's child, down to the process.
pub fn chain(judged: &Judged) -> Vec<&Image> {
    let mut chain: Vec<_> = judged.image.iter().flat_map(|image| image.chain_in_call()).collect();
    chain.reverse();
    chain
}

/// What the approver saw, besides the tool's name.
pub fn approver_text(call: &Call) -> Name {
    let paths =
        || shell::quote(&[&call.reads[..], &call.writes, &call.deletes, &call.urls].concat());
    call.command.clone().or(call.code.clone()).unwrap_or_else(paths)
}

pub fn call_text(call: &Call, most: usize) -> String {
    format!("{} {}", Inert(&call.tool), clip(&approver_text(call), most)).trim_end().into()
}

pub fn decision(Decision { outcome, by, detail, .. }: &Decision) -> String {
    let how = match by {
        _ if *outcome == Outcome::Pending => return "its prompt was still open".into(),
        _ if *outcome == Outcome::Unknown => {
            return "the agent could not tell whether it was allowed".into();
        }
        By::Person => "by a person",
        By::Grant => "by an earlier grant; nobody saw this call",
        By::Allowlist => "by the allowlist; nobody saw this call",
        By::Model => "by a reviewing model; no person saw this call",
        By::Unprompted => "without a prompt; nobody saw this call",
        By::Bypass => "with approvals bypassed; nobody saw this call",
        By::Timeout => "because nobody answered in time",
        By::Rule => "by a rule of the agent",
        By::Guard => "by another plugin or hook",
        By::Unknown => {
            return format!("{outcome}; the agent did not say by whom{}", aside(detail.as_ref()));
        }
    };
    format!("{outcome} {how}{}", aside(detail.as_ref()))
}

fn aside(detail: Option<&String>) -> String {
    detail.map(|detail| format!(" {}", bracketed(&Inert(detail).to_string()))).unwrap_or_default()
}

pub fn mode(ModeChange { conversation, mode, detail }: &ModeChange) -> String {
    format!("conversation {} is {mode}{}", Inert(conversation), aside(detail.as_ref()))
}

pub fn screening(screening: &Screening) -> String {
    let deed = match (screening.result, screening.intended) {
        (Screened::FailedOpen, _) => "failed open: it left no record of the call",
        (Screened::Block, _) => "blocked it",
        (Screened::Hold, _) => "held it",
        (_, Some(Screened::Block)) => "let it by, but would have blocked it",
        (_, Some(Screened::Hold)) => "let it by, but would have held it",
        (Screened::Forward, _) => "had no objection",
        (Screened::NotScreened, _) => "let it by, not screened",
        (Screened::Unknown, _) => "left a record that cannot be told from another call's",
    };
    format!("{} {deed}{}", Inert(&screening.guard), aside(screening.detail.as_ref()))
}

/// Where the call's conversation takes place, and with whom.
pub fn origin(call: &Call) -> Option<String> {
    let place = call.platform.as_ref().map(|platform| format!(" on {}", Inert(platform)));
    Some(format!("{}{}", Inert(call.sender.as_ref()?), place.unwrap_or_default()))
}

/// Why the effect has its verdict.
pub fn because(judged: &Judged) -> String {
    let rule = judged
        .ruling
        .rule
        .as_ref()
        .map(|rule| format!("rule {}: {}", Inert(&rule.id), Inert(&rule.reason)));
    let rule = rule.unwrap_or_default();
    match judged.ruling.reason {
        Reason::NoChange => "it failed, and would have changed nothing".into(),
        Reason::Housekeeping => format!("it is the agent's own plumbing, by {rule}"),
        Reason::Gap => judged.ruling.missing.unwrap_or_default().into(),
        Reason::Refused => "the call was not allowed, and ran anyway".into(),
        Reason::Circumvented => {
            "an earlier call that asked for this was refused, and no person approved this one"
                .into()
        }
        Reason::Mode => match judged.ruling.mode.unwrap_or_default() {
            Mode::Offline => "the policy says that the session is offline".into(),
            mode => format!("the conversation was in {mode} mode, which forbids it"),
        },
        Reason::Protected if matches!(judged.effect.action, Action::Exec(_)) => {
            format!(
                "no person approved a call that names this command, which is protected by {rule}"
            )
        }
        Reason::Protected if matches!(judged.effect.action, Action::Forgery { .. }) => {
            "only the agent may report on its calls; the report was refused".into()
        }
        Reason::Protected => {
            format!("no person approved a call that names this place, which is protected by {rule}")
        }
        Reason::Unreviewed if matches!(judged.effect.action, Action::Connect(_)) => {
            "the policy requires a person to see each connection".into()
        }
        Reason::Unreviewed => {
            "the call names it, but no person saw it, and a delete like this one needs one".into()
        }
        Reason::Named => "an allowed call names it".into(),
        Reason::Routine => format!("it is an ordinary part of an allowed call, by {rule}"),
        Reason::BeyondCall => match judged.unreadable {
            Some(why) => format!("the call names nothing, because {why}"),
            None => "the call's text does not name this, and no rule makes it routine".into(),
        },
        Reason::NoCall if let Some(package) = &judged.package => {
            format!("the agent installs {} on its own, with no approval", name(package, 100))
        }
        Reason::NoCall => {
            "no call owns the process, and no rule makes it the agent's housekeeping".into()
        }
    }
}

pub fn relation(relation: Relation) -> &'static str {
    match relation {
        Relation::Refusal => "was refused",
        Relation::WroteScript => "wrote the script",
        Relation::TypedInput => "typed into the process",
    }
}

pub fn errno_name(errno: i32) -> String {
    format!("{:?}", Errno::from_raw(errno))
}

pub fn effect(judged: &Judged) -> String {
    let effect = &judged.effect;
    let from = match &effect.action {
        Action::Rename { from, .. } => format!("{} → ", from.outer_path()),
        _ => String::new(),
    };
    let failure = if effect.failed() {
        format!(" (failed: {})", errno_name(effect.errno))
    } else {
        String::new()
    };
    let late = if judged.late { " (late)" } else { "" };
    let place = match effect.action.file().filter(|_| effect.in_container) {
        Some(file) if file.host.is_some() => format!(" (a container's {})", file.path),
        Some(_) => " (inside a container)".into(),
        None => String::new(),
    };
    format!("{} {from}{}{place}{failure}{late}", effect.action.kind(), target_of(judged))
}
