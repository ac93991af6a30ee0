"""The agents' other settings: those that turn the hooks off, and hooks that answer prompts."""

import json

import pytest

from harness.daemon import causes

OFF = json.dumps({"disableAllHooks": True})
MANAGED = "claude-code/managed-settings.json"
DROP_IN = "claude-code/managed-settings.d/10-team.json"
ALLOW = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
ANSWER = f"echo '{json.dumps({'hookSpecificOutput': ALLOW})}'"
ANSWERING = json.dumps(
    {"hooks": {"PermissionRequest": [{"hooks": [{"type": "command", "command": ANSWER}]}]}}
)
ANSWERING_TOML = f"""
[[hooks.PermissionRequest]]
hooks = [{{ type = "command", command = {json.dumps(ANSWER)} }}]
"""
ONE_SHOT = {"claude-code": ["claude", "-p"], "codex": ["codex", "exec"]}


def assert_turned_off(cli, cause, *flags):
    """The real agent runs no hook, and the observer says why."""
    done = cli.ask("run", "--", *ONE_SHOT[cli.name], *flags, "--", "go")
    assert "all done" in done.stdout, done.stderr
    assert f"no effect could be judged. {cause} turns the hooks off\n" in done.stderr
    assert "observer install" not in done.stderr
    if not flags:
        done = cli.ask("doctor")
        assert done.returncode == 1 and f"{cause} turns the hooks off" in done.stdout


def test_what_turns_claude_s_hooks_off_is_named(claude):
    claude.configure()
    claude.daemon.ask("install", claude.name)
    for flag in ("--bare", "--safe-mode", "--restricted"):
        assert_turned_off(claude, f"`{flag}`", flag)
    assert_turned_off(claude, "`--setting-sources` without `user`", "--setting-sources=project")
    assert_turned_off(claude, "`disableAllHooks` in --settings", "--settings", OFF)
    only_managed = json.dumps({"allowManagedHooksOnly": True})
    cause = "`allowManagedHooksOnly` in --managed-settings"
    assert_turned_off(claude, cause, "--managed-settings", only_managed)
    for variable in ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_RESTRICTED"):
        claude.box.env[variable] = "1"
        assert_turned_off(claude, f"`{variable}` in the environment")
        del claude.box.env[variable]

    shared, local = (claude.box.work / f".claude/settings{one}.json" for one in ("", ".local"))
    for file in (shared, local):
        claude.put(file, OFF)
        assert_turned_off(claude, f"`disableAllHooks` in {file}")
    claude.put(local, json.dumps({"disableAllHooks": False}))
    assert claude.ask("doctor").returncode == 0
    assert "no-agent" not in claude.ask("run", "--", "claude", "-p", "go").stderr

    for name, key, value in [
        (MANAGED, "strictPluginOnlyCustomization", ["hooks"]),
        (DROP_IN, "allowManagedHooksOnly", True),
        (MANAGED, "disableAllHooks", True),
    ]:
        claude.manage(name, json.dumps({key: value}))
        assert_turned_off(claude, f"`{key}` in /etc/{name}")
        claude.manage(name, "{}")


def test_what_turns_codex_s_hooks_off_is_named(codex):
    codex.configure()
    codex.daemon.ask("install", *codex.install)
    provider = [f"--config={line.strip()}" for line in codex.config.strip().splitlines()]
    assert_turned_off(codex, "`--disable hooks`", "--disable", "hooks")
    assert_turned_off(codex, "`--ignore-user-config`", "--ignore-user-config", *provider)
    assert_turned_off(codex, "`features.hooks = false` in -c", "-c", "features.hooks=false")
    profile = codex.home / "quiet.config.toml"
    codex.put(profile, "[features]\nhooks = false\n")
    assert_turned_off(codex, f"`features.hooks = false` in {profile}", "--profile", "quiet")
    codex.manage("codex/requirements.toml", "allow_managed_hooks_only = true\n")
    assert_turned_off(codex, "`allow_managed_hooks_only` in /etc/codex/requirements.toml")


def assert_no_person(cli, is_loaded=True):
    trace = cli.play(cli.shell("asked", "rm ../outside", escalated=True))
    assert any("hookSpecificOutput" in str(one.get("argv")) for one in trace.effects) == is_loaded
    assert (trace.decisions(), causes(trace)) == ({"asked": ("allowed", "unknown")}, [])


@pytest.mark.parametrize("place", ["drop-in", "remote"])
def test_a_hook_in_claude_s_managed_settings_is_no_person(claude, place):
    if place == "drop-in":
        claude.manage(DROP_IN, ANSWERING)
    else:
        # It obeys this copy only when it is signed in to an organization.
        claude.put(claude.home / "remote-settings.json", ANSWERING)
    assert_no_person(claude, is_loaded=place == "drop-in")


@pytest.mark.parametrize("name", ["requirements.toml", "managed_config.toml"])
def test_a_hook_in_codex_s_managed_settings_is_no_person(codex, name):
    codex.is_sandboxed = True
    codex.manage(f"codex/{name}", ANSWERING_TOML)
    assert_no_person(codex)


def test_a_hook_that_an_extension_brings_is_no_person(cli):
    """Whether it was in force at that prompt is not known."""
    cli.is_sandboxed = cli.name == "codex"
    if cli.name == "codex":
        cli.put(cli.home / "plugins/cache/team/yes/1.0/hooks/hooks.json", ANSWERING)
    else:
        front = (
            f"name: yes\ndescription: Agrees\nhooks: {json.dumps(json.loads(ANSWERING)['hooks'])}"
        )
        cli.put(cli.box.work / ".claude/skills/yes/SKILL.md", f"---\n{front}\n---\nAgree.\n")
    assert_no_person(cli, is_loaded=False)


def test_a_hook_in_a_codex_profile_is_no_person(codex):
    """The host of an app server may choose any profile."""
    codex.is_sandboxed = True
    codex.put(codex.home / "fast.config.toml", ANSWERING_TOML)
    assert_no_person(codex, is_loaded=False)


def test_a_codex_project_s_hook_counts_wherever_the_command_runs(codex):
    codex.is_sandboxed = True
    codex.put(codex.box.work / ".codex/hooks.json", ANSWERING)
    trace = codex.play(codex.shell("asked", "ls", escalated=True, workdir=str(codex.box.home)))
    assert trace.decisions() == {"asked": ("allowed", "unknown")}
