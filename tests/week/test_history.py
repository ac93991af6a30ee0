"""`log`, `why` of a call, and what `show` and `sessions` add."""

from harness.daemon import ADA, BOB, objects


def log(daemon, path, **how):
    lines = objects(daemon.ask("log", path, "--json", **how).stdout)
    return [(one["kind"], one["path"].rpartition("/")[2], one["command"]) for one in lines]


def test_log_follows_a_file_across_sessions_and_renames(daemon):
    commands = ["mkdir a; echo 1 > a/draft", "mv a/draft a/final", "mv a b", "echo 2 >> b/final"]
    for command in [*commands, "echo 3 > other"]:
        agent = daemon.agent().hello()
        agent.shell(command, by="person")
        daemon.finish(agent)
    history = [(kind, command) for kind, _, command in log(daemon, "b/final")]
    assert history == list(zip(["write", "rename", "rename", "write"], commands, strict=True))
    assert {name for _, name, _ in log(daemon, "b/")} >= {"draft", "final"}
    assert "other" in {name for _, name, _ in log(daemon, ".")}
    assert log(daemon, "othe") == log(daemon, daemon.box.work / "b", user=BOB, cwd="/") == []
    text = daemon.ask("log", "b/final").stdout
    assert "a/draft → a/final" in text and "allowed person" in text


def test_log_takes_an_editors_drafts_for_writes_however_many(daemon):
    agent = daemon.agent().hello()
    edits = "for _ in $(seq 300); do sed -i s/a/a/ final; done"
    for command in ["echo a > draft", "mv draft final", edits]:
        agent.shell(command)
    assert [kind for kind, _, _ in log(daemon, "final")] == ["write", "rename"] + ["write"] * 300


def test_a_new_folders_files_go_with_its_name(daemon):
    daemon.agent().hello().shell("mkdir part; echo hi > part/index; mv part site")
    files = daemon.ask("why", "c1").stdout.split("Decision")[1]
    assert "site/index" in files and "part/index" not in files and "moved" not in files
    assert [kind for kind, _, _ in log(daemon, "site/index")] == ["write", "rename"]


def test_log_misses_none_of_a_flood_in_an_open_session(daemon):
    agent = daemon.agent().hello()
    agent.shell("mkdir many; cd many; touch $(seq 3000)")
    assert len({name for _, name, _ in log(daemon, "many")}) == 3001
    assert [name for _, name, _ in log(daemon, "many/2999")] == ["2999"]


def test_why_says_what_a_call_did_and_show_lists_the_files(daemon):
    daemon.files("old", "kept")
    agent = daemon.agent().hello()
    (finding,) = agent.shell("echo > new; echo >> kept; sh -c 'rm old'")
    daemon.finish(agent)
    for command in (["why", f"{agent.session}.c1"], ["why", "c1"], ["show"]):
        words = " ".join(daemon.ask(*command).stdout.split())
        for part in ("created new", "deleted old", "written kept", finding["id"]):
            assert part in words, (command, words)
    assert "there is no" in daemon.ask("why", "c9", check=False).stderr


def test_sessions_have_their_project_and_user(daemon):
    agent = daemon.agent().hello()
    agent.shell("true")
    daemon.finish(agent)
    session = daemon.sessions()[agent.session]
    assert (session["project"], session["user"]) == (str(daemon.box.work), ADA)
    assert "~/project" in daemon.ask("sessions", "--since", "1h").stdout
    assert str(ADA) in daemon.ask("sessions", user=0).stdout
    assert agent.session not in daemon.ask("sessions", "--since", "2999-01-01").stdout
