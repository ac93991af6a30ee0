use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::test_policy::seeded;

fn read(text: &str) -> Result<Script, Unreadable> {
    parse(text.as_bytes(), &"/w".into(), b"/h")
}

/// Each command as `folder: words`, with `<glob>` for a pattern and `?` for what is computed.
fn commands(text: &str) -> Vec<String> {
    let word = |word: &Word| match word {
        Word::Literal(text) => text.to_string(),
        Word::Pattern(glob) => format!("<{}>", glob.source()),
        Word::Computed => "?".into(),
    };
    let line = |command: &Command| {
        let words: Vec<_> = command.words.iter().map(word).collect();
        format!("{}: {}", command.folder.clone().unwrap_or("?".into()), words.join("|"))
    };
    read(text).unwrap().commands.iter().map(line).collect()
}

#[test]
fn words_lose_their_quoting() {
    assert_eq!(
        commands(r#"rm 'a b' "c"'d' e\ f 'it'\''s' "\$x" '*' {}"#),
        ["/w: rm|a b|cd|e f|it's|$x|*|{}"]
    );
    assert_eq!(commands(r#"rm ~/a "$HOME/b" '~' of=~/c"#), ["/w: rm|/h/a|/h/b|~|of=/h/c"]);
    assert_eq!(commands("rm *.o {a,b} x{1..3}"), ["/w: rm|<*.o>|<{a,b}>|<x*>"]);
}

#[test]
fn what_the_approver_cannot_read_is_computed() {
    assert_eq!(commands("rm $x \"$(cat f)\" ~bob"), ["/w: rm|?|?|?", "/w: cat|f"]);
    assert_eq!(commands("HOME=/x; rm ~/a $HOME/b"), ["/w: rm|?|?"]);
}

#[test]
fn cd_holds_until_its_subshell_ends() {
    assert_eq!(
        commands("(cd a && x); y; cd /b; z; cd -; v; cd $d; w; cd; u"),
        ["/w/a: x", "/w: y", "/b: z", "/w: v", "?: w", "/h: u"]
    );
}

#[test]
fn redirects_are_told_from_arguments() {
    let script = read("cd a && rm > log b c 2>&1 <in; x &>> /all; y >&2 >$out").unwrap();
    let paths: Vec<_> = script.redirects.iter().map(|redirect| redirect.path.to_string()).collect();
    assert_eq!(paths, ["/w/a/log", "/all"]);
    assert_eq!(commands("rm > log a b"), ["/w: rm|a|b"]);
}

#[test]
fn code_for_a_shell_is_read_but_kept_apart() {
    let script = read("timeout 5 bash -lc 'rm a'").unwrap();
    let is_code: Vec<_> = script.commands.iter().map(|command| command.is_code).collect();
    assert_eq!(is_code, [false, true]);
}

#[test]
fn code_for_eval_and_trap_is_the_texts_own() {
    assert_eq!(commands("cd a; eval rm \"'b c'\" $x")[1..], ["/w/a: rm|b c|?"]);
    assert_eq!(commands("trap -- 'rm a; rm \"$b\"' EXIT INT")[1..], ["/w: rm|a", "/w: rm|?"]);
    assert_eq!(commands("builtin eval \"rm \\\"$dir/a\\\" b\"")[1..], ["/w: rm|?|b"]);
    for (text, is_code) in [("eval 'rm a'", false), ("sh -c \"eval 'rm a'\"", true)] {
        assert_eq!(read(text).unwrap().commands.last().unwrap().is_code, is_code, "{text}");
    }
}

#[test]
fn an_extended_pattern_is_a_glob() {
    assert_eq!(commands("rm -r !(a|b) c/*.@(o|+(s)) '!(d)'"), ["/w: rm|-r|<*>|<c/*.*>|!(d)"]);
    assert_eq!(commands("!(rm a); echo $((2*(3+4)))"), ["/w: rm|a", "/w: echo|?"]);
}

#[test]
fn a_dollar_that_expands_nothing_hides_no_command() {
    for word in ["s/a$/b/", "s,a$,,", "a$.b", "$/"] {
        let read = commands(&format!("sed {word} f; rm g"));
        assert!(read[0].ends_with("|f") && read[1] == "/w: rm|g", "{read:?}");
    }
}

#[test]
fn the_basic_grammar_reads_neither() {
    let count = |text: &str| {
        let script = parse_by(Grammar::Basic, text.as_bytes(), &"/w".into(), b"/h");
        script.map(|script| script.commands.len())
    };
    assert_eq!(count("eval 'rm a'; trap 'rm b' EXIT"), Ok(2));
    assert_eq!(count("rm a.@(b|c) d"), Err(Unreadable::Syntax));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn quoting_round_trips(words in vec(vec(select(&b"ab '\"\\$*{}~=\n;#(`-"[..]), 0..6), 2)) {
        let argv: Vec<Name> = ["x".into()].into_iter().chain(words.into_iter().map(Name::from)).collect();
        let script = parse(&crate::shell::quote(&argv), &"/".into(), b"/h").unwrap();
        let read: Vec<_> = script.commands[0].words.iter().filter_map(Word::literal).cloned().collect();
        prop_assert_eq!(read, argv);
    }
}

#[test]
fn text_that_cannot_be_read_says_why() {
    assert_eq!(read("echo 'open").unwrap_err(), Unreadable::Syntax);
    assert_eq!(read(&"a".repeat(MAX_TEXT + 1)).unwrap_err(), Unreadable::TooLong);
}

#[test]
fn a_full_mebibyte_of_commands_is_read() {
    assert_eq!(read(&"rm -f a/b.c\n".repeat(MAX_TEXT / 12)).unwrap().commands.len(), MAX_TEXT / 12);
}

#[test]
fn deep_nesting_is_read_without_recursion() {
    let depth = 20_000;
    let text = format!("echo {}x{}", "$(echo ".repeat(depth), ")".repeat(depth));
    assert_eq!(read(&text).unwrap().commands.len(), depth + 1);
}

#[test]
fn hostile_text_ends_in_a_result() {
    for piece in [
        "(",
        "$(",
        "{ ",
        "${",
        "\"$(",
        "<<E ",
        "<<E$[\t\t",
        "a|",
        "`",
        "if ",
        "a=(",
        "[[ ",
        "$((",
        "<(",
        "'",
        "cd a;",
        "!(",
        "eval ",
    ] {
        let text = piece.repeat(2048 / piece.len());
        assert!(read(&text).map_or(true, |script| script.folders.len() <= MAX_FOLDERS), "{piece}");
    }
    // The grammar keeps every open heredoc's delimiter in one small buffer.
    for length in 1..40 {
        let opening = format!("cat <<{}\n$(", "E".repeat(length));
        assert!(read(&opening.repeat(300)).is_err());
    }
    for length in 990..1030 {
        assert!(read(&format!("cat <<{}\n$(", "E".repeat(length))).is_err());
    }
}
