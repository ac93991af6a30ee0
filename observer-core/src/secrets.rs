//! Replaces secrets with tokens before anything is judged or stored. Within a session, equal
//! secrets get equal tokens, so a command still matches its argv.

use std::{collections::VecDeque, ops::Range, sync::LazyLock};

use bstr::ByteSlice;
use regex::bytes::Regex;

use crate::name::Name;

/// No shell gives these characters a meaning.
const TOKEN: &str = "masked_";
const TOKEN_DIGITS: usize = 12;
const MAX_LEARNED: usize = 256;
/// A shorter value is too likely to be an ordinary word elsewhere.
const SHORTEST_LEARNED: usize = 8;
const UNMISTAKABLE: usize = 16;
const REDACTIONS: [&str; 4] = ["***", "...", "…", "REDACTED"];

/// In each pattern, the first group that matched is the secret. Arguments are separated by NULs.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    const NAME: &str = r"(?:token|secret|passw(?:or)?d|passphrase|[_-]pass|[_-]pwd|(?:api|access|private|secret|account)[_-]?key|credentials?|key_base|(?-i:[A-Z0-9]_KEY))";
    const BARE: &str = r#"[^\s\x00'"\\$`&;|<>()]+"#;
    // With no quote inside, taking the value out cannot change how the rest is quoted. An
    // agent's wrapper quotes the quotes once more.
    const QUOTED: &str = r#"(?:(?:'"|'\\')*'([^'"\\\n\x00]+)'|"([^'"\\\n\x00$`]+)")"#;
    let value = format!("(?:{QUOTED}|({BARE}))");
    [
        r"\b((?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|pypi-|xox[a-z]-|[sr]k_(?:live|test)_|AIza)[\w-]{16,}|sk-[\w-]*[A-Za-z0-9]{20}[\w-]*|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)".into(),
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s*([A-Za-z0-9+/=\s]{32,}[A-Za-z0-9+/=])".into(),
        r#"://(?:[^\s\x00/:@'"]*:([^\s\x00/@'"\\$`]+)|([\w.~%-]{16,}))@"#.into(),
        r"(?i)[?&](?:key|auth|sig|signature|x-amz-signature)=([\w.~%+/=-]+)".into(),
        format!(r"(?i)authorization:[ \t]*(?:(?:bearer|basic|token|bot)[ \t]+)?({BARE})"),
        format!(r"(?i)\bbearer[ \t]+({BARE})"),
        r#"(?i)['"\x00](?:set-)?cookie:[ \t]*([^'"\\\n\x00$`]+)"#.into(),
        format!(r"(?i)\bset[ \t\x00]+[\w./:-]*{NAME}[ \t\x00]+{value}"),
        format!(r"(?i){NAME}={value}"),
        format!(r#"(?i){NAME}["']?[ \t]*[:=][ \t]*{QUOTED}"#),
        format!(r"(?i)\b[a-z-]*-(?:token|key|secret):[ \t]*({BARE})"),
        format!(r"(?i)(?:^|[\s\x00])--?[a-z-]*{NAME}[ \t\x00]+{value}"),
        format!(r#"(?:^|[\s\x00])(?:-u|--user|--proxy-user)[ \t\x00=]*['"]?[\w.@-]*:({BARE})"#),
        format!(r"\b(?:login|redis-cli)[ \t\x00](?:[^\n;|&]{{0,200}}?[ \t\x00])?-[pa][ \t\x00]+{value}"),
        format!(r"\b(?:sshpass[ \t\x00]+-p[ \t\x00]*|(?:mysql|mariadb)\w*[ \t\x00](?:[^\n;|&]{{0,200}}?[ \t\x00])?-p){value}"),
    ]
    .iter()
    .filter_map(|pattern: &String| Regex::new(&format!("(?-u){pattern}")).ok())
    .collect()
});

pub type Key = [u8; 32];

#[derive(Clone)]
pub struct Masker {
    /// Kept only while the session is open, so that a token cannot be checked against guesses.
    key: Key,
    /// Secrets known from their context, to be masked in any other too.
    learned: VecDeque<Name>,
}

fn is_redacted(value: &[u8]) -> bool {
    REDACTIONS.iter().any(|mark| value.contains_str(mark))
}

fn may_be_secret(value: &[u8]) -> bool {
    let is_path_or_flag =
        ["/", "~", "./", "../", "-", TOKEN].iter().any(|start| value.starts_with_str(start));
    let is_number = value.len() < 6 && value.iter().all(u8::is_ascii_digit);
    let is_scheme =
        ["bearer", "basic", "token"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    // A key in base64 can begin with a slash.
    let has = |kind: fn(&u8) -> bool| value.iter().any(kind);
    let is_random = value.len() >= UNMISTAKABLE
        && has(u8::is_ascii_digit)
        && has(u8::is_ascii_uppercase)
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/+=".contains(byte))
        && value.find_iter("/").count() <= 3;
    is_random || !(is_path_or_flag || is_number || is_scheme || is_redacted(value))
}

/// A short password may also be a folder's name, which the judge needs.
fn occurrences<'a>(secret: &'a [u8], text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    let ranges = text.find_iter(secret).map(|start| start..start + secret.len());
    ranges.filter(|range| secret.len() >= UNMISTAKABLE || !text[range.end..].starts_with(b"/"))
}

impl Masker {
    pub fn new(key: Key) -> Self {
        Self { key, learned: VecDeque::new() }
    }

    pub fn knows_secrets(&self) -> bool {
        !self.learned.is_empty()
    }

    pub fn learn_from(&mut self, other: &Self) {
        other.learned.iter().for_each(|secret| self.learn(secret));
    }

    fn learn(&mut self, secret: &[u8]) {
        let is_word = secret.iter().all(|byte| byte.is_ascii_alphabetic() || b"_-.".contains(byte));
        let is_distinctive = secret.len() >= if is_word { UNMISTAKABLE } else { SHORTEST_LEARNED }
            || secret.contains(&b' ');
        if is_distinctive && !self.learned.iter().any(|known| **known == *secret) {
            self.learned.truncate(MAX_LEARNED - 1);
            self.learned.push_front(secret.into());
        }
    }

    /// `None` if there is nothing to mask.
    fn masked(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        let captures = PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text));
        let found = captures.filter_map(|groups| groups.iter().skip(1).flatten().next());
        let mut secrets: Vec<Range<usize>> = found
            .filter(|found| may_be_secret(found.as_bytes()))
            .map(|found| found.range())
            .collect();
        secrets.iter().take(MAX_LEARNED).for_each(|range| self.learn(&text[range.clone()]));
        secrets.extend(self.learned.iter().flat_map(|secret| occurrences(secret, text)));
        self.replace(text, secrets)
    }

    /// Only what was learned elsewhere, and looks like no name that a rule could be about.
    pub fn mask_path(&self, path: &mut Name) {
        let secrets = self
            .learned
            .iter()
            .filter(|secret| secret.iter().any(u8::is_ascii_digit) && !secret.contains(&b'/'));
        if let Some(masked) =
            self.replace(path, secrets.flat_map(|secret| occurrences(secret, path)).collect())
        {
            *path = masked.into();
        }
    }

    fn replace(&self, text: &[u8], mut secrets: Vec<Range<usize>>) -> Option<Vec<u8>> {
        secrets.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
        secrets.first()?;

        let (mut masked, mut done) = (Vec::new(), 0);
        for Range { start, end } in secrets {
            if start >= done {
                let digest = blake3::keyed_hash(&self.key, &text[start..end]).to_hex();
                masked.extend(
                    [&text[done..start], TOKEN.as_bytes(), digest[..TOKEN_DIGITS].as_bytes()]
                        .concat(),
                );
            }
            done = done.max(end);
        }
        masked.extend_from_slice(&text[done..]);
        Some(masked)
    }

    pub fn mask(&mut self, text: &mut Name) {
        if let Some(masked) = self.masked(text) {
            *text = masked.into();
        }
    }

    /// As one text, since a flag tells that the next word is a secret.
    pub fn mask_argv(&mut self, argv: &mut Vec<Name>) {
        if let Some(masked) = self.masked(&bstr::join([0], argv.iter().map(|word| &**word))) {
            *argv = masked.split(|&byte| byte == 0).map(Name::from).collect();
        }
    }
}

/// The text of a word that may stand for another with a secret in it.
pub fn is_veiled(word: &[u8]) -> bool {
    is_redacted(word) || word.contains_str(TOKEN)
}

/// Whether `written`, which the agent may have redacted itself, is the masked argument `given`.
pub fn is_same_word(written: &[u8], given: &[u8]) -> bool {
    let differ_only_in_secret = || {
        let (start, last) = (given.find(TOKEN)?, given.rfind(TOKEN)?);
        let after = given.get(last + TOKEN.len() + TOKEN_DIGITS..)?;
        Some(is_veiled(written.strip_prefix(&given[..start])?.strip_suffix(after)?))
    };
    written == given || differ_only_in_secret() == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shell::{self, Word};

    const SECRET: &str = "s3cr3tV4lue99";

    #[test]
    fn a_secret_is_masked_alike_in_text_argv_and_wrapper() {
        for template in [
            "curl -H 'Authorization: Bearer @' x",
            "curl -H \"X-Api-Key: @\" x",
            "curl -u ada:@ x",
            "git clone https://ada:@@host/x",
            "curl 'https://host/?a=1&access_token=@&b=2'",
            "curl 'https://host/?key=@'",
            "env GITHUB_TOKEN=@ x",
            "env DB_PASS='@ and $more' x",
            "login --password @",
            "login --api-key=@",
            "mysql -u root -p@",
            "sshpass -p @ ssh x",
            "echo ghp_abcdef@",
            "echo sk-proj-@abcdefghijkl",
            "curl -d '{\"password\": \"@\"}' x",
        ] {
            let mut masker = Masker::new([1; 32]);
            let mut text = Name::from(&*template.replacen('@', SECRET, 1));
            let words = |text: &[u8]| -> Vec<Name> {
                shell::parse(text, &"/".into(), b"/").unwrap().commands[0]
                    .words
                    .iter()
                    .filter_map(Word::literal)
                    .cloned()
                    .collect()
            };
            let (mut argv, mut wrapper) =
                (words(&text), vec!["bash".into(), shell::quote(&["eval".into(), text.clone()])]);
            let mut unannounced = argv.clone();
            masker.mask(&mut text);
            masker.mask_argv(&mut argv);
            masker.mask_argv(&mut wrapper);
            Masker::new([1; 32]).mask_argv(&mut unannounced);
            assert_eq!(words(&text), argv);
            for masked in [&text].into_iter().chain(&argv).chain(&wrapper).chain(&unannounced) {
                assert!(!masked.contains_str(SECRET), "{template}: {masked}");
            }
        }
    }

    #[test]
    fn a_short_secret_is_masked_under_a_wrapper_s_quotes() {
        for quote in [r"'\''", r#"'"'"'"#, r#"'"'"'"'"'"'"'"'"'"#] {
            let code = format!("eval 'PASSWORD={quote}abc{quote} x'");
            assert!(!Masker::new([1; 32]).masked(code.as_bytes()).unwrap().contains_str("abc'"));
        }
    }

    #[test]
    fn ordinary_words_are_left_alone() {
        for text in [
            "git commit -m 'Fix the token parser'",
            "x --token-file ./t --max-tokens 100",
            "TOKEN=$SECRET x",
            "PWD=/a cd a",
            "docker run -u 1000:1000 x",
            "mkdir -p secret task-1234567890123456789012",
            "token = read_token()",
            "ssh git@host:a/b",
        ] {
            assert_eq!(Masker::new([1; 32]).masked(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn only_equal_secrets_in_one_session_get_equal_tokens() {
        let (mut one, mut other) = (Masker::new([1; 32]), Masker::new([2; 32]));
        let first = one.masked(b"TOKEN=abc");
        assert_eq!(one.masked(b"TOKEN=abc"), first);
        assert_ne!(one.masked(b"TOKEN=abd"), first);
        assert_ne!(other.masked(b"TOKEN=abc"), first);
    }

    #[test]
    fn a_word_that_the_agent_redacted_still_matches() {
        let given = Masker::new([1; 32]).masked(b"https://a:hunter22@host/x").unwrap();
        assert!(is_same_word(b"https://a:***@host/x", &given));
        assert!(
            !is_same_word(b"https://a:***@other/x", &given)
                && !is_same_word(b"https://a:b@host/x", &given)
        );
    }
}
