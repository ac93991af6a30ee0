use super::*;
use crate::record::Agent;

fn with(text: &str) -> anyhow::Result<Policy> {
    Policy::built_in()?.with("mine.toml", text)
}

fn covers(pattern: &str, path: &str) -> bool {
    let places = [("home", "/tmp/ada"), ("temp", "/tmp")]
        .map(|(name, path)| (name.into(), vec![path.into()]));
    let agent = Agent { places: places.into(), ..Agent::default() };
    Pattern::try_from(pattern.to_owned()).unwrap().matches(path.as_bytes(), &Scope::of(&agent))
}

#[test]
fn every_built_in_entry_has_a_one_line_reason() {
    let policy = Policy::built_in().unwrap();
    let rules = policy.rules().map(|rule| &rule.reason);
    let programs = policy.program.iter().map(|program| &program.reason);
    for reason in rules.chain(programs).chain(policy.helper.iter().map(|helper| &helper.reason)) {
        assert!(reason.ends_with('.') && !reason.contains('\n'), "{reason}");
    }
}

#[test]
fn the_printed_policy_reads_back_the_same() {
    let printed = with("remove = ['ssh', 'pipes']\nrequire = 'person'").unwrap().to_toml().unwrap();
    assert_eq!(with(&printed).unwrap().to_toml().unwrap(), printed);
}

#[test]
fn a_file_adds_removes_and_overrides() {
    let text = "remove = ['etc']\n[[routine]]\nid = 'loopback'\nhosts = ['127.0.0.1:80']\n[[protected]]\nid = 'notes'\npaths = ['~/notes']";
    let policy = with(text).unwrap();
    let count = |id| policy.ids().filter(|known| *known == id).count();
    assert_eq!((count("etc"), count("loopback"), count("notes")), (0, 1, 1));
    assert_eq!(policy.routine.last().unwrap().hosts[0].to_string(), "127.0.0.1:80");
}

#[test]
fn a_file_as_windows_saves_it_reads_the_same() {
    let text = "require = \"person\"\n[[routine]]\nid = \"a\"\npaths = [\n\"~/x/\",\n]\n";
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(with(&saved).unwrap().to_toml().unwrap(), with(text).unwrap().to_toml().unwrap());
}

#[test]
fn a_mistake_is_reported_with_file_line_and_cause() {
    for (line, cause) in [
        ("path = ['/a']", "unknown field `path`"),
        ("paths = ['data']", "`data` must begin with /"),
        ("paths = ['/a/[b']", "unclosed character class"),
        ("paths = ['/a/../b']", "has `..` in it"),
        ("paths = '/a'", "expected a sequence"),
        ("hosts = ['300.1.1.1:x']", "not an address"),
        ("effects = ['remove']", "unknown variant `remove`"),
        ("despite = ['nope']\npaths = ['/a']", "`nope` is neither"),
        ("who = ['me']\npaths = ['/a']", "`me` is not"),
        ("paths = [\"/a]", "unclosed"),
    ] {
        let error = with(&format!("[[routine]]\nid = 'a'\n{line}\n")).unwrap_err().to_string();
        assert!(error.starts_with("mine.toml:3: ") && error.contains(cause), "{error}");
    }
    assert!(
        with("\nremove = ['nope']")
            .unwrap_err()
            .to_string()
            .starts_with("mine.toml:2: there is no `nope`")
    );
    assert!(with("[[routine]]\nid = 'a'").unwrap_err().to_string().contains("covers nothing"));
}

#[test]
fn a_mistake_is_placed_where_it_stands_and_not_where_its_word_recurs() {
    let later = "[[routine]]\nid = 'b'\nreason = 'me'\nprograms = ['a']\npaths = ['/b'] # 'a'";
    for (text, start) in [
        ("[[routine]]\nid = 'a'\npaths = ['/a']\nwho = [\n'call',\n'me',\n]", "6: `me` is not"),
        ("[[routine]]\nid = 'a'", "2: `a` covers nothing"),
        ("[[protected]]\nid = 'b'\npaths = ['/a']", "5: the id `b` is used twice"),
        ("# changed\nchanged = { a = true }", "2: unknown field `changed`"),
        ("[[launcher]]\nid = 'a'\nagent = 'a'", "2: `a` needs `argv`"),
    ] {
        let error = with(&format!("{text}\n{later}")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("mine.toml:{start}")), "{error}");
    }
}

#[test]
fn a_pattern_covers_what_lies_beneath() {
    for pattern in
        ["~/notes", "~/notes/", "~/notes/**", "$HOME/notes", "~/n*s", "**/notes", "/tmp/ada//notes"]
    {
        assert!(
            covers(pattern, "/tmp/ada/notes") && covers(pattern, "/tmp/ada/notes/a/b"),
            "{pattern}"
        );
        assert!(!covers(pattern, "/tmp/ada/notes2"), "{pattern}");
    }
}

#[test]
fn a_home_under_tmp_is_not_temp() {
    assert!(covers("{temp}", "/tmp/x") && !covers("{temp}", "/tmp/ada/x"));
}

#[test]
fn an_exact_pattern_matches_only_its_path() {
    let agent = Agent::default();
    for path in [&b"/a/[x]*{y,z}\\?"[..], b"/a/\xff\x1b\xe2\x80\xae b", b"/a/caf\xc3\xa9"] {
        let pattern = Pattern::exactly(path).unwrap();
        assert!(
            pattern.matches(path, &Scope::of(&agent))
                && !pattern.matches(b"/a/x", &Scope::of(&agent))
        );
        assert!(!String::from(pattern).contains(['\x1b', '\u{202e}']));
    }
}
