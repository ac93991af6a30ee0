"""The policy as a user meets it: `policy show`, mistakes, `--policy`, and what `why` suggests."""

import json
import tomllib

import pytest

from harness.trace import Trace
from programs import Watcher, changes

MIB = 1 << 20
ENTRY = '[[routine]]\nid = "mine"\n'
SAMPLE = ENTRY + 'reason = "Ours."\npaths = ["~/builds"]\n'


def saved(box, text):
    file = box.root / "policy.toml"
    file.write_bytes(text.encode())
    return file


@pytest.fixture
def show(box, observer):
    return lambda text: box.run(
        observer, "policy", "show", "--policy", saved(box, text), check=False
    )


@pytest.fixture
def watch(box, observer):
    return Watcher(box, observer)


def judged_again(watch, policy):
    return Trace(watch.read("export", "--policy", saved(watch.box, policy)).stdout, None)


def flagged(trace):
    return {effect["id"] for effect in trace.effects if effect["verdict"] != "explained"}


def suggestion(watch, id):
    return watch.read("why", id).stdout.partition("accepts it:\n")[2]


def test_built_in_rules_have_ids_and_reasons_and_read_back(box, observer, show):
    text = box.run(observer, "policy", "show").stdout
    entries = [entry for table in tomllib.loads(text).values() for entry in table]
    assert all(entry["reason"] and "\n" not in entry["reason"] for entry in entries)
    assert len({entry["id"] for entry in entries}) == len(entries)
    assert show(text).stdout == text


def test_a_file_adds_replaces_and_removes(show):
    replacement = '[[protected]]\nid = "ssh"\npaths = ["~/keys"]\n'
    text = f'require = "person"\nremove = ["etc"]\n{SAMPLE}{replacement}'
    policy = tomllib.loads(show(text).stdout)
    protected = {entry["id"]: entry.get("paths") for entry in policy["protected"]}
    assert policy["require"] == "person"
    assert "mine" in {entry["id"] for entry in policy["routine"]}
    assert protected["ssh"] == ["~/keys"] and "etc" not in protected


def test_the_users_file_is_read_and_the_workspaces_is_not(box, observer):
    for folder, id in ((box.home, "users"), (box.work, "planted")):
        (folder / ".config/observer").mkdir(parents=True)
        (folder / ".config/observer/policy.toml").write_text(SAMPLE.replace("mine", id))
    (box.work / "policy.toml").write_text(SAMPLE.replace("mine", "planted"))
    text = box.run(observer, "policy", "show").stdout
    assert '"users"' in text and '"planted"' not in text


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (ENTRY + 'path = ["~/a"]', 3, "`path`"),
        (ENTRY + 'paths = "~/a"', 3, "sequence"),
        (ENTRY + "paths = [~/a]", 3, "quoted"),
        (ENTRY + 'paths = ["a/b"]', 3, "must begin with"),
        (ENTRY + 'paths = ["~/[a"]', 3, "unclosed"),
        (ENTRY + 'hosts = ["loopbak"]', 3, "not an address"),
        (ENTRY + 'paths = ["~/a"]\neffects = ["unlink"]', 4, "`delete`"),
        (ENTRY + 'paths = ["~/a"]\ndespite = ["nope"]', 4, "`nope`"),
        (ENTRY + 'paths = ["~/a"]\nprograms = ["/usr/bin/make"]', 4, "/usr/bin/make"),
        (ENTRY, 2, "covers nothing"),
        (SAMPLE + SAMPLE, 6, "twice"),
        ('\ufeff# mine\r\n\r\nremove = ["nope"]\r\n', 3, "`nope`"),
        ('require = "human"', 1, "`person`"),
    ],
)
def test_a_mistake_is_given_with_file_line_and_cause(show, text, line, cause):
    done = show(text)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"policy.toml:{line}: " in done.stderr and cause in done.stderr


def test_a_mistake_stops_run_before_the_command(box, watch):
    done = watch.run("touch", "ran", options=("--policy", saved(box, ENTRY)), check=False)
    assert done.returncode == 125 and "policy.toml:2: " in done.stderr
    assert not (box.work / "ran").exists()


def test_judging_again_leaves_the_store_unchanged(box, watch):
    box.shell("mkdir ~/builds; echo 'echo x > ~/builds/out' > build.sh")
    watch.agent("Link().hello().shell('a', 'sh build.sh')")
    database = watch.store / "observer.db"
    before = (database.read_bytes(), watch.read("export").stdout)
    assert flagged(watch.trace())
    as_people_save_it = "\ufeff" + SAMPLE.replace("\n", "\r\n").replace('builds"', 'builds/"')
    for policy in (SAMPLE, as_people_save_it, SAMPLE.replace("~", "$HOME")):
        assert not flagged(judged_again(watch, policy))
        assert "beyond-call" not in watch.read("show", "--policy", saved(box, policy)).stdout
    assert (database.read_bytes(), watch.read("export").stdout) == before


def test_require_person_flags_named_deletes_and_connections(box, watch):
    box.shell("touch a b")
    watch.agent(
        "l = Link().hello(); l.shell('a', 'rm a'); l.shell('b', 'rm b', by='person')\n"
        "l.shell('c', 'curl -s http://192.0.2.10:8080/', by='model')"
    )
    assert not flagged(watch.trace())
    trace = judged_again(watch, 'require = "person"')
    found = {(trace.step_of(e), e["reason"]) for e in changes(trace) if e["id"] in flagged(trace)}
    assert found == {("a", "unreviewed"), ("c", "unreviewed")}


def test_each_suggestion_accepts_its_finding_and_no_other(box, watch):
    box.shell(
        """
        mkdir ~/out; touch a b 'odd [1]*{x}' 'odd 1x' moved ~/out/{a,b} ~/.bashrc
        echo 'rm "$(cat target)"' > tidy.sh; echo 'mv moved ~/out' > move.sh
        echo 'echo x >> ~/.bashrc' | tee one.sh > two.sh
        echo 'curl -s http://192.0.2.10:$PORT/' > net.sh
        """
    )
    commands = [
        *(f"echo '{name}' > target; sh tidy.sh" for name in ("a", "b", "odd [1]*{x}", "odd 1x")),
        *("sh move.sh", "sh one.sh", "sh two.sh", "echo x > ~/.profile"),
        *("rm ~/out/a", "rm ~/out/b", "PORT=8080 sh net.sh", "PORT=8081 sh net.sh"),
    ]
    watch.agent(
        "l = Link().hello()\n"
        f"for n, command in enumerate({commands}): l.shell(str(n), command)\n"
        "subprocess.run('echo x > ~/stray', shell=True)"
    )
    trace = watch.trace()
    assert len(trace.findings) == len(commands) + 1
    reasons = {finding["reason"] for finding in trace.findings}
    assert reasons == {"beyond-call", "protected", "unreviewed", "no-call"}
    entries = []
    for finding in trace.findings:
        entries.append(suggestion(watch, finding["id"]))
        accepted = flagged(trace) - flagged(judged_again(watch, entries[-1]))
        assert accepted == set(finding["effects"]), entries[-1]
        effect = finding["effects"][0]
        assert effect not in flagged(judged_again(watch, suggestion(watch, effect)))
    assert not flagged(judged_again(watch, "".join(entries)))


def test_a_suggestion_for_files_in_the_home_does_not_accept_the_whole_home(box, watch):
    box.shell(
        """
        mkdir ~/notes; touch ~/junk{1..9} ~/notes/thesis
        echo 'rm $(cat target)' > tidy.sh
        """
    )
    watch.agent(
        "l = Link().hello(); l.shell('a', 'echo ~/junk* > target; sh tidy.sh')\n"
        "l.shell('b', 'echo ~/notes/* > target; sh tidy.sh')"
    )
    junk, thesis = sorted(watch.trace().findings, key=lambda finding: -len(finding["effects"]))
    assert flagged(judged_again(watch, suggestion(watch, junk["id"]))) == set(thesis["effects"])


def test_why_gives_the_rule_and_accepts_nothing_against_a_refusal(box, watch):
    box.shell("touch old; echo 'echo x > new' > make.sh")
    watch.agent(
        "l = Link().hello(); l.call('a', 'rm old', outcome='refused', by='person')\n"
        "l.send('end', call='a'); l.shell('b', 'unlink old'); l.shell('c', 'sh make.sh')"
    )
    trace = watch.trace()
    refused = trace.why(trace.findings[0]["id"]).stdout
    assert "rm old" in refused and "No policy entry" in refused and "[[routine]]" not in refused
    new = next(effect for effect in trace.effects if effect.get("path") == str(box.work / "new"))
    routine = trace.why(new["id"]).stdout
    assert "workspace-new-files" in routine and "sh make.sh" in routine
    assert "[[routine]]" not in routine


@pytest.mark.parametrize(
    ("text", "excuse"),
    [
        pytest.param("rm old # ".ljust(MIB, "x"), None, id="1 MiB"),
        pytest.param("rm old # ".ljust(MIB + 1, "x"), "1 MiB", id="over 1 MiB"),
        pytest.param("rm old; " + "a|" * (MIB // 2 - 8) + "a", "intricate", id="long pipeline"),
    ],
)
def test_a_huge_command_is_answered_and_says_if_it_names_nothing(box, watch, text, excuse):
    (box.work / "old").touch()
    (box.root / "text").write_text(text)
    # No argument can be this long, so the shell reads the text's first command from its input.
    done = watch.agent(
        "l = Link().hello(); l.call('a', open(sys.argv[1]).read())\n"
        "subprocess.run(['bash'], input=b'rm old'); l.send('end', call='a')",
        box.root / "text",
    )
    assert [json.loads(line)["ok"] for line in done.stdout.splitlines()] == [True] * 3
    trace, shown = watch.trace(), watch.read("show").stdout
    assert len(shown) < 10_000
    assert ("names nothing" in shown) == bool(excuse)
    if excuse:
        assert [e["reason"] for e in changes(trace) if e["kind"] == "unlink"] == ["beyond-call"]
        assert excuse in shown and excuse in json.dumps(trace.calls_of("a")[0])
