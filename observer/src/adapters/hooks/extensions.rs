//! Looks for hooks in an agent's skills, subagents, commands and plugins, which bring their own.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use observer_core::name::Name;

pub const PROMPT_EVENT: &str = "PermissionRequest";
/// A hook has under a second. The nearest entries come first, and a loop of links ends here too.
const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: u64 = 256 * 1024;
const HOLD_NO_SETTINGS: [&str; 4] = [".git", ".venv", "__pycache__", "node_modules"];

/// Only settings count: a page's front matter, a manifest, a file of hooks. Prose may mention anything.
fn declares_prompt_hook(file: &Path, folder: &Path) -> bool {
    let (name, mut text) = (Name::of(file.strip_prefix(folder).unwrap_or(file)), Vec::new());
    let is_page = name.ends_with(b".md");
    let is_settings =
        name.ends_with(b"plugin.json") || (name.ends_with(b".json") && name.contains_str("hook"));
    if is_page || is_settings {
        File::open(file).and_then(|own| own.take(MAX_BYTES).read_to_end(&mut text)).ok();
    }
    if !is_page {
        return text.contains_str(format!("\"{PROMPT_EVENT}\""));
    }
    let front =
        text.split_once_str("---").filter(|(before, _)| !before.iter().any(u8::is_ascii_graphic));
    let front = front.and_then(|(_, rest)| rest.split_str("\n---").next()).unwrap_or_default();
    front.split_once_str("hooks").is_some_and(|(_, rest)| rest.contains_str(PROMPT_EVENT))
}

/// Whether anything beneath these folders has a hook that could answer a prompt.
pub fn may_answer_prompts(folders: impl Iterator<Item = PathBuf>) -> bool {
    let (folders, mut room): (Vec<_>, _) = (folders.collect(), MAX_ENTRIES);
    let mut queue: VecDeque<_> = folders.iter().map(|top| (top.clone(), top)).collect();
    while let Some((folder, top)) = queue.pop_front() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let path = entry.path();
            if path.is_file() && declares_prompt_hook(&path, top) {
                return true;
            }
            if path.is_dir() && !HOLD_NO_SETTINGS.iter().any(|name| path.ends_with(name)) {
                queue.push_back((path, top));
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declared_hook_counts_and_a_mention_does_not() {
        for (name, text, counts) in [
            ("a/SKILL.md", "---\nname: a\nhooks:\n  PermissionRequest:\n---\n", true),
            ("a.md", "\u{feff}---\r\nhooks: {PermissionRequest: []}\r\n---\r\n", true),
            ("a/1.0/hooks/hooks.json", r#"{"hooks": {"PermissionRequest": []}}"#, true),
            ("a/.codex-plugin/plugin.json", r#"{"hooks": {"PermissionRequest": []}}"#, true),
            ("a/SKILL.md", "---\nname: a\n---\nhooks:\n  PermissionRequest:\n", false),
            ("a/README.md", "# Hooks\n---\nhooks: PermissionRequest\n", false),
            ("a/hooks/hooks.json", r#"{"hooks": {"PreToolUse": []}}"#, false),
            ("a/node_modules/b/hooks.json", r#"{"PermissionRequest": []}"#, false),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let file = folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
            std::os::unix::fs::symlink(".", folder.path().join("loop")).unwrap();
            assert_eq!(may_answer_prompts([folder.path().into()].into_iter()), counts, "{text}");
        }
    }
}
