//! What is masked, what is left alone, and that every copy of a text is masked alike.

use bstr::ByteSlice;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::TestRunner};

use super::{Masker, is_same_word};
use crate::{
    name::Name,
    record::{Body, Call},
    shell::{self, Word},
    test_policy::seeded,
};

const SECRET: &str = "Tr1cky_word";

/// The corpus's forms that get through.
const UNMARKED: [&str; 2] = ["a bare password", "a token that is 40 hexadecimal digits"];

pub struct Form {
    name: &'static str,
    pub text: String,
    values: Vec<&'static str>,
}

fn forms_in(file: &'static str) -> Vec<Form> {
    let form = |entry: &'static str| {
        let (name, text) = entry.trim_end().split_once('\n').unwrap();
        let values = text.split(['«', '»']).skip(1).step_by(2).collect();
        Form { name, text: text.replace(['«', '»'], ""), values }
    };
    file.split("\n## ").skip(1).map(form).collect()
}

pub fn corpus() -> Vec<Form> {
    forms_in(include_str!("corpus.txt"))
}

impl Form {
    pub fn is_command(&self) -> bool {
        !self.text.starts_with("code: ") && !self.text.starts_with("typed: ")
    }
}

fn masker() -> Masker {
    Masker::new(*blake3::hash(b"test").as_bytes())
}

fn call_for(text: &str) -> Call {
    match text.split_once(": ") {
        Some(("code", code)) => Call { code: Some(code.into()), ..Call::default() },
        Some(("typed", line)) => {
            Call { code: Some(line.into()), types_into: Some(1), ..Call::default() }
        }
        _ => Call { command: Some(text.into()), ..Call::default() },
    }
}

fn masked_by(masker: &Masker, text: &str) -> String {
    let mut call = call_for(text);
    masker.mask_texts_of(&mut call);
    let shown = call.command.as_ref().or(call.code.as_ref()).unwrap().to_str_lossy().into();
    masker.note(&Body::Call(call.into()));
    shown
}

fn masked(text: &str) -> String {
    masked_by(&masker(), text)
}

fn masked_argv(masker: &Masker, argv: &[&str]) -> Vec<Name> {
    let mut argv: Vec<Name> = argv.iter().map(|&word| word.into()).collect();
    masker.mask_argv(&mut argv);
    argv
}

/// The ways in which agents quote a command for `eval`.
pub fn wrapped(text: &str) -> [String; 3] {
    let escaped = ["\\", "\"", "$", "`"]
        .iter()
        .fold(text.to_owned(), |text, special| text.replace(special, &format!("\\{special}")));
    [
        format!("source /tmp/snap.sh || true\neval '{}'\nexit $?", text.replace('\'', r"'\''")),
        format!("cd . && eval '{}' < /dev/null && pwd -P", text.replace('\'', "'\"'\"'")),
        format!("cd . && eval \"{escaped}\" \\< /dev/null && pwd -P"),
    ]
}

fn leaks(forms: &[Form]) -> Vec<&'static str> {
    let leaks = |form: &&Form| {
        let masked = masked(&form.text);
        form.values.iter().any(|value| value.split(' ').any(|part| masked.contains(part)))
    };
    forms.iter().filter(leaks).map(|form| form.name).collect()
}

#[test]
fn the_corpus_is_masked() {
    assert_eq!((corpus().len(), leaks(&corpus())), (171, UNMARKED.into()));
}

#[test]
fn the_forms_that_were_kept_aside_are_masked_as_the_docs_say() {
    let forms = forms_in(include_str!("aside.txt"));
    assert_eq!(
        (forms.len(), leaks(&forms)),
        (30, vec!["MinIO", "Redis's ACL", "SNMP", "an IMAP login", "a wallet's words"])
    );
}

#[test]
fn a_command_is_masked_alike_in_whatever_carries_it() {
    let unquoted = |text: &[u8]| text.replace("'", "").replace("\"", "").replace("\\", "");
    for form in corpus().iter().filter(|form| form.is_command()) {
        let announced = masker();
        let text = unquoted(masked_by(&announced, &form.text).as_bytes());
        let check = |masker: &Masker, argv: &[&str]| {
            let carried = masked_argv(masker, argv).pop().unwrap();
            assert!(unquoted(&carried).contains_str(&text), "{carried} for {}", text.as_bstr());
        };
        check(&announced, &["some-runner", &form.text]);
        for code in wrapped(&form.text).iter().chain([&form.text]) {
            check(&announced, &["bash", "-c", code]);
            check(&masker(), &["bwrap", "--", "/bin/bash", "-c", "-l", code]);
        }
    }
}

#[test]
fn a_command_that_no_call_announced_is_masked_in_any_program_s_argv() {
    let leaks = |form: &Form| {
        let argv = masked_argv(&masker(), &["guard", "check", "--", &form.text]);
        form.values.iter().any(|value| argv[3].contains_str(value))
    };
    let leaking = corpus().into_iter().filter(Form::is_command).filter(leaks);
    assert_eq!(leaking.map(|form| form.name).collect::<Vec<_>>(), UNMARKED);
}

#[test]
fn a_command_is_masked_alike_in_its_processes() {
    let commands = |text: &str| -> Vec<Option<Vec<Name>>> {
        let script = shell::parse(text.as_bytes(), &"/".into(), b"/").unwrap();
        let literal = |words: &[Word]| words.iter().map(|word| word.literal().cloned()).collect();
        script.commands.iter().map(|command| literal(&command.words)).collect()
    };
    for form in corpus().iter().filter(|form| form.is_command()) {
        let masker = masker();
        let (before, after) = (commands(&form.text), commands(&masked_by(&masker, &form.text)));
        assert_eq!(before.len(), after.len(), "{}", form.name);
        for (argv, written) in before.into_iter().zip(after) {
            // A shell prints by itself.
            if let Some(mut argv) = argv.filter(|argv| !matches!(&*argv[0], b"echo" | b"printf")) {
                masker.mask_argv(&mut argv);
                assert_eq!(Some(argv), written, "{}", form.name);
            }
        }
    }
}

#[test]
fn ordinary_text_is_left_alone() {
    let texts = include_str!("ordinary.txt").lines().map(|line| line.replace('⏎', "\n"));
    let changed =
        texts.map(|text| (masked(&text), text)).filter(|(masked, text)| !text.ends_with(masked));
    assert_eq!(changed.collect::<Vec<_>>(), []);
}

#[test]
fn a_file_s_content_is_kept_only_if_the_call_runs_it() {
    for (before, after, is_kept) in [
        ("cat > notes.md <<E", "", false),
        ("cat <<'E' >> \"$DIR/notes\"", "git add notes", false),
        ("cat > app.yml <<E", "python3 app.py --config app.yml", false),
        ("cat > a.sh <<E", "chmod +x a.sh; sh b.sh", false),
        ("base64 -d <<E > a.bin", "", false),
        ("ssh host 'mkdir -p d && cat > d/a' <<E", "", false),
        ("docker exec -i box tee /etc/a <<E", "", false),
        ("if true; then cat > a <<E", "fi", false),
        ("echo $((1 << 2)); cat > a 2>/dev/null <<E", "", false),
        ("sh -c 'cat > a <<E", "'", false),
        ("cat > a.sh <<E", "chmod +x a.sh && ./a.sh", true),
        ("cat > /tmp/a.py <<E", "cd /tmp; timeout 5 python3.12 -u a.py", true),
        ("cat > a.py <<E", "python3 -m a", true),
        ("cat > a.py <<E", "python3 -c 'import a'", true),
        ("cat > a <<E", "bash < a", true),
        ("cat > a <<E", "cat a | sh", true),
        ("cat > a <<E", "bash -c '. ./a'", true),
        ("cat > $f <<E", "sh $f", true),
        ("cat > Makefile <<E", "make clean", true),
        ("cat > test_a.py <<E", "python -m pytest", true),
        ("tee a.sh <<E | sh", "", true),
        ("python3 - > out <<E", "", true),
        ("cat <<E >&2", "", true),
        ("git commit -m \"$(cat <<'E'", ")\" > log", true),
    ] {
        let masked = masked(&format!("{before}\nit is \"the\" body\nE\n{after}"));
        assert_eq!(masked.contains("body"), is_kept, "{masked}");
        assert!(
            masked.starts_with(before) && masked.ends_with(&format!("\nE\n{after}")),
            "{masked}"
        );
    }
}

#[test]
fn the_commands_in_a_file_s_content_stay_since_they_run() {
    let masked = masked("cat > a <<E\nfirst $(rm old) second $HOME `date` \\$(third)\nE");
    assert!(masked.contains("$(rm old)") && masked.contains("`date`"), "{masked}");
    assert!(
        ["first", "second", "HOME", "third"].iter().all(|word| !masked.contains(word)),
        "{masked}"
    );
}

#[test]
fn a_repeat_is_masked_after_a_restart_though_the_secret_is_not_kept() {
    for first in ["export TOKEN=@", "cat > .env <<E\nTOKEN=@\nE", "typed: @"] {
        let before = masker();
        masked_by(&before, &first.replace('@', SECRET));
        let packed = before.pack();
        assert!(!packed.contains_str(&SECRET[..4]));
        let again = format!("./login ada {SECRET} > {SECRET}.log");
        let after = masked_by(&Masker::unpack(&packed).unwrap(), &again);
        assert!(!after.contains(SECRET) && after == masked_by(&before, &again), "{after}");
    }
}

#[test]
fn a_repeat_is_masked_before_the_place_that_gives_it_away() {
    assert!(!masked(&format!("echo {SECRET}; TOKEN={SECRET} x")).contains(SECRET));
}

#[test]
fn random_words_push_out_no_password() {
    let masker = masker();
    masked_by(&masker, &format!("TOKEN={SECRET} x"));
    for number in 0..1100_u32 {
        masked_argv(&masker, &["x", &blake3::hash(&number.to_le_bytes()).to_hex()[..32]]);
    }
    assert!(!masked_by(&masker, &format!("echo {SECRET}")).contains(SECRET));
}

#[test]
fn a_phrase_is_masked_if_it_is_typed_at_a_prompt_for_one() {
    for (command, is_masked) in [("ssh-keygen -f key", true), ("bash", false)] {
        let masker = masker();
        masker.note(&Body::Call(Call { number: 1, ..call_for(command) }.into()));
        assert_eq!(masked_by(&masker, "typed: rm old notes\n") != "rm old notes\n", is_masked);
    }
}

#[test]
fn nearly_all_random_words_are_masked() {
    let base62: Vec<u8> = (0..128).filter(u8::is_ascii_alphanumeric).collect();
    let lower = b"abcdefghijklmnopqrstuvwxyz0123456789";
    let base64 = [&base62[..], b"+/"].concat();
    let hex = b"0123456789abcdef";
    for (letters, length, fewest) in [
        (&base62[..], 16, 980),
        (&base62, 24, 995),
        (&base64, 40, 980),
        (lower, 24, 980),
        (hex, 32, 990),
    ] {
        let is_masked = |number: &u32| {
            let mut bytes = vec![0; length];
            blake3::Hasher::new().update(&number.to_le_bytes()).finalize_xof().fill(&mut bytes);
            let word: String = bytes
                .iter()
                .map(|&byte| char::from(letters[usize::from(byte) % letters.len()]))
                .collect();
            !masked(&format!("x {word}")).contains(&word)
        };
        let count = (0..1000).filter(is_masked).count();
        assert!(count >= fewest, "{count} of 1000, with {length} of {} letters", letters.len());
    }
}

#[test]
fn only_equal_secrets_in_one_session_get_equal_tokens() {
    let first = masked("TOKEN=abc");
    assert_eq!(masked("TOKEN=abc"), first);
    assert_ne!(masked("TOKEN=abd"), first);
    assert_ne!(masked_by(&Masker::new([2; 32]), "TOKEN=abc"), first);
}

#[test]
fn a_word_that_the_agent_redacted_still_matches() {
    let given = &masked_argv(&masker(), &["curl", "https://a:hunter22@host/x"])[1];
    assert!(is_same_word(b"https://a:***@host/x", given));
    assert!(!is_same_word(b"https://a:***@other/x", given));
    assert!(!is_same_word(b"https://a:b@host/x", given));
}

const PIECES: [&str; 44] = [
    " ",
    "\n",
    "\0",
    "'",
    "\"",
    "\\",
    "`",
    "$(",
    "$((",
    "$'",
    "$x",
    "(",
    ")",
    "{ ",
    "|",
    ";",
    "#",
    "=",
    ":",
    ",",
    "@",
    "é",
    "<<E",
    "<<<",
    "\nE\n",
    ">",
    "cat ",
    "eval ",
    "sh -c ",
    "echo ",
    "sudo -S",
    "mysql ",
    "curl ",
    "-p",
    "-u",
    "password",
    "key",
    "Cookie",
    "Authorization",
    "://",
    "eyJ-",
    "a",
    SECRET,
    "q8Zk3Vx7Lm2Wp9Rt",
];

#[test]
fn any_text_is_masked_alike_under_any_quoting() {
    let texts = vec(select(&PIECES[..]), 0..24).prop_map(|pieces| pieces.concat());
    let outcome = TestRunner::new(seeded(1500)).run(&texts, |text| {
        masked(&format!("typed: {text}"));
        let text = format!("x {text}");
        let masker = masker();
        let own = masked_by(&masker, &text);
        let code = &masked_argv(&masker, &["sh", "-c", &wrapped(&text)[0]])[2];
        let bare = |text: &[u8]| text.replace("'", "").replace("\\", "");
        prop_assert!(bare(code).contains_str(bare(own.as_bytes())), "{code} for {own:?}");
        Ok(())
    });
    outcome.unwrap();
}

/// Each piece invites a reader to look far ahead, or to go deep.
#[test]
fn a_long_text_of_any_shape_is_masked_to_its_end() {
    for piece in [
        "key=",
        "key=\"",
        "$(",
        "( ",
        "cat>a<<E\nE\n",
        "cat<<E|",
        "a://",
        "eyJ-",
        "mysql -p/",
        "Cookie:",
        "eval \"",
        "a|",
    ] {
        let text = format!("{}\nE\nTOKEN={SECRET}", piece.repeat((32 << 10) / piece.len()));
        assert!(!masked(&text).contains(SECRET), "{piece}");
    }
}
