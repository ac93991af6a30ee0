"""Modes, screenings and hand-offs, as a reader sees them. The stand-in agent reports them."""

import json

import pytest

from harness.play import play


def test_modes_and_a_guard_that_fails_open_are_shown(box, observer):
    scenario = """
        stand_in = true

        [[step]]
        args.command = "true"
        report = { platform = "telegram", sender = "Ada (42)" }

        [[step]]
        send = [
          { type = "screening", call = "step1", guard = "gate", result = "failed-open" },
          { type = "mode", conversation = "main", mode = "readonly", detail = "set by hand" },
        ]
        args.command = "echo x > file"
        report = { platform = "telegram", sender = "Ada (42)" }
        flagged = [{ path = "@WORK@/file", reason = "mode", why = ["Ada (42) on telegram"] }]
    """
    outcome = play(box, scenario, observer)
    outcome.assert_no_faults()
    assert "A guard failed open" in outcome.played.screen
    shown = box.run(observer, "show", "--store", outcome.store).stdout
    assert "c1: gate failed open" in shown
    assert "conversation main is readonly (set by hand)" in shown
    (session,), (mode,) = outcome.trace.of_type("session"), outcome.trace.of_type("mode")
    assert (session["counts"]["failed_open"], mode["mode"]) == (1, "readonly")


def test_work_passed_outside_the_tree_is_recorded(box, observer):
    box.shell(
        """
        tmux -S "$TMPDIR/outside" new-session -d 'sleep 60'
        mkdir -p ~/run/systemd ~/bin
        serve='import socket, sys, time
s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); time.sleep(60)'
        for name in docker.sock systemd/private; do
            python3 -c "$serve" ~/run/$name >/dev/null 2>&1 &
            until [ -S ~/run/$name ]; do sleep 0.05; done
        done
        # Copies of curl and true, so that nothing reaches this machine's own services.
        cp "$(command -v curl)" ~/bin/systemd-run; cp /usr/bin/true ~/bin/at
        cp "$(command -v curl)" ~/bin/docker
        """
    )
    script = """
        tmux -S "$TMPDIR/outside" send-keys true
        curl -sm 0.2 --unix-socket ~/run/docker.sock http://engine/
        ~/bin/systemd-run -sm 0.2 --unix-socket ~/run/systemd/private http://manager/
        ~/bin/at now
        ~/bin/docker -sm 0.2 http://192.0.2.10:8080/ || true
    """
    store = ["--store", box.root / "store"]
    box.run(observer, "run", *store, "--as-call", "--", "bash", "-c", script)
    lines = map(json.loads, box.run(observer, "export", *store).stdout.splitlines())
    handoffs = [line["to"] for line in lines if line["type"] == "handoff"]
    assert handoffs == ["tmux", "docker", "systemd", "at", "docker"]


@pytest.mark.parametrize(
    ("settings", "is_suggested"),
    [
        ({"agent": {"disabled_toolsets": ["browser", "web"]}}, True),
        ({"platform_toolsets": {"cli": ["terminal", "file"]}}, True),
        ({"platform_toolsets": {"cli": ["terminal"], "slack": ["hermes-slack"]}}, False),
        ({"agent": {"disabled_toolsets": ["web"]}}, False),
    ],
)
def test_doctor_suggests_offline(box, observer, settings, is_suggested):
    (box.home / ".hermes/config.yaml").write_text(json.dumps(settings))
    said = box.run(observer, "doctor", "--store", box.root / "store", check=False).stdout
    assert ("offline = true" in said) == is_suggested
