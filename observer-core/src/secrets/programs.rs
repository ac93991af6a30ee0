//! What well-known programs do with their words. This is not policy, because no policy may make
//! the store keep a secret.

use bstr::ByteSlice;

use crate::path;

/// The programs that run the rest of their words.
const WRAPPERS: &str = "sudo doas env nohup nice ionice timeout time exec command builtin xargs \
    setsid stdbuf busybox uv poetry pipenv npx bundle run";
const SHELLS: &str = "sh bash dash ash zsh ksh su";
/// Every operand of these is a file's name.
const FILE_TOOLS: &str = "rm rmdir unlink shred trash mv cp ln install touch truncate mkdir tee \
    chmod chown cd pushd ls cat head tail wc du stat file diff cmp tar gzip gunzip source .";
/// These pass their input on, changed or not.
const FILTERS: &str = "cat envsubst base64 sed tr sort uniq jq yq head tail iconv gzip";
/// These put their input in the file that an operand names.
const WRITERS: &str = "tee dd sponge install cp";
/// Without their versions' numbers.
const RUNNERS: &str = "source python pypy node nodejs deno bun tsx ts-node ruby perl php lua \
    Rscript julia pwsh fish expect awk go java cc gcc g++ clang clang++ rustc make pytest \
    psql mysql sqlite";
const PASSWORD_PROMPTS: &str = "passwd chpasswd smbpasswd htpasswd ssh-keygen ssh-add gpg openssl \
    age cryptsetup keytool ansible-vault borg restic getpass";

/// `list` has spaces between its words.
pub fn is_among(list: &str, word: &[u8]) -> bool {
    let is_edge = |at: usize| list.as_bytes().get(at).is_none_or(|&byte| byte == b' ');
    !word.is_empty()
        && !word.contains(&b' ')
        && word.len() <= list.len()
        && list
            .as_bytes()
            .find_iter(word)
            .any(|at| is_edge(at.wrapping_sub(1)) && is_edge(at + word.len()))
}

/// The words of one command.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub all: &'a [&'a [u8]],
    /// Where the program stands, after any assignments and wrappers.
    pub program_at: usize,
    pub program: &'a [u8],
}

impl<'a> Words<'a> {
    pub fn new(all: &'a [&'a [u8]]) -> Self {
        let comes_before = |at: usize| {
            let word = all[at];
            matches!(word, [b'-' | b'0'..=b'9', ..])
                || word.contains(&b'=')
                || is_among(WRAPPERS, path::file_name(word))
                || (at > 0 && all[at - 1] == b"-u")
        };
        let program_at = (0..all.len()).find(|&at| !comes_before(at)).unwrap_or(all.len());
        let program =
            all.get(program_at).and_then(|word| word.rsplit_str("/").next()).unwrap_or_default();
        Self { all, program_at, program }
    }

    pub fn operands(self) -> impl Iterator<Item = &'a [u8]> {
        self.all.iter().skip(self.program_at + 1).copied().filter(|word| !word.starts_with(b"-"))
    }

    pub fn names_only_files(self) -> bool {
        // A workspace's `./install` is another program.
        let is_local = |word: &&[u8]| word.contains(&b'/') && !word.starts_with(b"/");
        is_among(FILE_TOOLS, self.program) && !self.all.get(self.program_at).is_some_and(is_local)
    }

    pub fn is_filter(self) -> bool {
        self.all.is_empty() || is_among(FILTERS, self.program)
    }

    pub fn is_writer(self) -> bool {
        is_among(WRITERS, self.program)
    }

    pub fn is_runner(self) -> bool {
        let name = self.program.trim_end_with(|letter| letter.is_ascii_digit() || letter == '.');
        is_among(SHELLS, name) || is_among(RUNNERS, name) || self.program == b"."
    }

    /// Where the word stands that a shell will read as code.
    pub fn shell_code(self) -> Option<usize> {
        let is_script = |word: &[u8]| word.find_byteset(" \t\n;&|<>'\"").is_some();
        let shell = self.all.iter().position(|word| is_among(SHELLS, path::file_name(word)));
        let after_flag = shell.and_then(|shell| {
            let takes_code = |at: &usize| matches!(self.all[*at], [b'-', flags @ ..] if flags.len() < 6 && flags.contains(&b'c'));
            let flag = (shell + 1..self.all.len()).find(takes_code)?;
            (flag + 1..self.all.len()).find(|&at| !self.all[at].starts_with(b"-"))
        });
        let evaluates = matches!(self.program, b"eval" | b"ssh");
        after_flag.or_else(|| {
            (0..self.all.len())
                .filter(|&at| evaluates && is_script(self.all[at]))
                .max_by_key(|&at| self.all[at].len())
        })
    }

    /// Whether its standard input is a secret.
    pub fn reads_secret(self) -> bool {
        let has = |list: &str| self.all.iter().any(|word| is_among(list, word));
        (has("sudo") && has("-S -kS -Sk"))
            || has("--password-stdin --with-token --passphrase-fd --stdin-password login secret")
            || has("passwd chpasswd smbpasswd htpasswd cryptsetup kinit su")
    }
}

/// Whether all that is typed into this command answers its prompts for a password.
pub fn prompts_for_password(command: &[u8]) -> bool {
    let mut words = command.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'-');
    words.any(|word| is_among(PASSWORD_PROMPTS, word)) || command.contains_str("read -s")
}
