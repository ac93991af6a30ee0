"""Records what the real agents give their hooks, and replays it with one assumption broken."""

import json
import re

from harness import installed
from harness.cli_model import REFUSE
from harness.daemon import causes, objects

PORT = 4318
LATER = "99.0.1"
# Takes the installed program's place. It records each input, and passes it on broken.
RECORDER = """#!/usr/bin/python3 -IS
import json, os, sys
given = json.load(sys.stdin)
path = given["transcript_path"]
with open({log!r}, "a") as log:
    print(json.dumps([given, open(path).read() if os.path.exists(path) else ""]), file=log)
reader, writer = os.pipe()
os.write(writer, json.dumps({{**given, "transcript_path": 7}}).encode())
os.dup2(reader, 0)
os.execv({observer!r}, sys.argv)
"""
STAND_IN = """
import urllib.request
os.environ["CLAUDE_PID"] = str(os.getpid())
def hook(text, path, transcript):
    open(path, "w").write(transcript)
    subprocess.run(["sh", "-c", {command!r}], input=text.encode(), check=True)
def run(argv, variables, text=""):
    subprocess.run(argv, env={{**os.environ, **variables}}, input=text.encode(), check=True)
def post(text):
    urllib.request.urlopen("http://127.0.0.1:{port}/v1/logs", text.encode())
"""
HIDDEN = ("beyond-call", "a")


def field(event, name, *value):
    """Changes a field of one event's input, or without a value removes it."""

    def change(given):
        if given["hook_event_name"] == event:
            given.pop(name, None)
            given.update((name, one) for one in value)

    return {"payload": change}


def swap(part, old, new):
    return {part: lambda text: re.sub(old, new, text)}


# What the gap says, how it is broken, and whether the script's delete is still a finding.
OF_BOTH = [
    ("is not a JSON object", swap("text", "^", "v2 "), False),
    ("names no event", swap("text", "hook_event_name", "event"), False),
    ("the event `BeforeTool` is unknown", swap("text", "PreToolUse", "BeforeTool"), False),
    ("the event `Done` is unknown", swap("text", '"Stop"', '"Done"'), True),
    ("SessionStart has no `session_id`", field("SessionStart", "session_id"), True),
    ("`cwd` in PreToolUse is not an absolute path", field("PreToolUse", "cwd", "."), False),
    ("`tool_name` in PreToolUse is not text", field("PreToolUse", "tool_name", {}), False),
    ("PreToolUse has no `tool_input`", field("PreToolUse", "tool_input"), False),
    ("PreToolUse has no `tool_use_id`", field("PreToolUse", "tool_use_id"), False),
    ("`agent_id` in PreToolUse is not text", field("PreToolUse", "agent_id", 1), False),
    ("has no `permission_mode`", field("PermissionRequest", "permission_mode"), True),
    ("mode `\x1b[2J` is unknown", field("PreToolUse", "permission_mode", "\x1b[2J"), True),
    ("PermissionRequest has no `tool_input`", field("PermissionRequest", "tool_input"), True),
    ("PostToolUse has no `tool_use_id`", field("PostToolUse", "tool_use_id"), True),
    ("UserPromptSubmit has no `prompt`", field("UserPromptSubmit", "prompt"), True),
    (
        "Bash has no text in `command`",
        swap("text", '"command": ("[^"]*")', r'"command": [\1]'),
        False,
    ),
    ("the tool `Shell` is unknown", swap("text", '"Bash"', '"Shell"'), False),
    ("no launcher", {"launch": lambda text: (["sh", "-c", text], {})}, False),
    ("no launcher", {"launch": lambda text: (["sh"], {}, "true | cat; " + text)}, False),
    ("a telemetry event has no `source`", swap("logs", '"source"', '"origin"'), True),
    ("unknown decision `veto`", swap("logs", '"(reject|denied)"', '"veto"'), True),
    ("lines about a call cannot be read", swap("transcript", '"(message|payload)":', '"x":'), True),
]
OF_ONE = {
    "claude-code": [
        ("no `CLAUDE_PID`", {"setup": "del os.environ['CLAUDE_PID']"}, True),
        ("Write has no text in `file_path`", swap("text", "file_path", "target"), True),
        ("the tool `Save` is unknown", swap("text", '"Write"', '"Save"'), True),
        ("is not a list of calls with ids", field("PostToolBatch", "tool_calls", [{}]), True),
        ("no `permissionDecision`", swap("transcript", "permissionDecision|toolDenial", "x"), True),
        ("by `pilot`", swap("transcript", "user_reject|toolDenial", "pilot"), True),
        ("has no `tool_use_id`", swap("logs", '"tool_use_id"', '"id"'), True),
    ],
    "codex": [
        ("`Create File` in a patch is unknown", swap("text", "Add File", "Create File"), True),
        ("no file could be found in a patch", swap("text", r"\*\*\* Add File:", "+++"), True),
        ("unknown status `vetoed`", swap("transcript", "declined|rejected by", "vetoed"), True),
        ("by `Pilot`", swap("logs", '"User"', '"Pilot"'), True),
    ],
}


def record(cli):
    """Plays a real session. Returns it, and each hook's input with the transcript at that time."""
    program, log = cli.box.home / "bin/observer", cli.box.home / "inputs"
    cli.is_sandboxed = cli.name == "codex"
    cli.use_telemetry(cli.model.server_port)
    cli.model.script = [
        [cli.shell("yes", "cat old >> ~/.bashrc", escalated=True)],
        [cli.shell("hidden", "sh tidy.sh")],
        [cli.shell("no", f"rm old {REFUSE}", escalated=True)],
        [cli.write("write", "new.txt", "text")],
        [cli.shell("last", "sleep 0.3")],
    ]
    cli.configure()
    cli.daemon.run("install", "-D", cli.daemon.observer, program)
    cli.daemon.run(program, "install", *cli.install)
    cli.put(program, RECORDER.format(log=str(log), observer=str(cli.daemon.observer)))
    cli.converse()
    return cli.daemon.ended(list(cli.daemon.sessions())[-1]), objects(log.read_text())


def replay(cli, inputs, payload=id, text=str, transcript=str, logs=None, launch=None, setup=""):
    """A stand-in gives the hooks those inputs, and does what the calls did."""
    cli.daemon.files("data/a")
    (group,) = json.loads(cli.hooks_file.read_text())["hooks"]["Stop"]
    agent = cli.daemon.agent(env={**cli.box.env, "AI_AGENT": "claude-code_99-0-1_harness"})
    code = [STAND_IN.format(command=group["hooks"][0]["command"], port=PORT), setup]
    for given, written in json.loads(json.dumps(inputs)):
        step, path = given.get("tool_use_id"), given["transcript_path"]
        if given["hook_event_name"] == "PostToolUse" and step == "write":
            code.append("print('text', file=open('new.txt', 'w'), flush=True)")
        elif given["hook_event_name"] == "PostToolUse" and step != "last":
            command = given["tool_input"]["command"]
            usual = {
                "claude-code": (["sh", "-c", f": && eval '{command}'"], {}),
                "codex": (["sh", "-c", command], {"CODEX_TOOL_CALL_ID": step}),
            }
            code.append(f"run{launch(command) if launch else usual[cli.name]!r}")
        payload(given)
        code.append(f"hook({text(json.dumps(given))!r}, {path!r}, {transcript(written)!r})")
    code += [f"post({logs(batch)!r})" for batch in cli.model.logs if logs]
    agent.do("\n".join(code))
    agent.session = list(cli.daemon.sessions())[-1]
    return cli.daemon.finish(agent)


def findings(trace):
    return {flag[1:] for flag in trace.flagged() if flag[1] != "gap"}


def test_an_agent_that_is_not_understood_is_a_gap(cli):
    cli.daemon.stop()
    cli.daemon.start("--otlp-port", str(PORT))
    real, inputs = record(cli)
    package = {"claude-code": "@anthropic-ai/claude-code", "codex": "@openai/codex"}[cli.name]
    manifest = installed.CLIS / "node_modules" / package / "package.json"
    version = json.loads(manifest.read_text())["version"]
    said = f"{cli.name} {version} is not understood: `transcript_path` in SessionStart is not text"
    assert [(gap["cause"], gap["detail"]) for gap in real.gaps] == [("unsupported-agent", said)]
    done = cli.ask("doctor")
    assert done.returncode == 1 and said in done.stdout

    cli.daemon.run("install", cli.daemon.observer, cli.box.home / "bin/observer")
    inputs = [(given, written.replace(version, LATER)) for given, written in inputs]
    later = replay(cli, inputs, logs=str)
    assert (findings(later), later.gaps) == ({HIDDEN}, [])
    assert later.decisions()["yes"] == ("allowed", "person")

    wrong = []
    for phrase, damage, is_still_found in OF_BOTH + OF_ONE[cli.name]:
        trace = replay(cli, inputs, **damage)
        is_said = causes(trace) == ["unsupported-agent"] and phrase in trace.gaps[0]["detail"]
        if not is_said or findings(trace) != ({HIDDEN} if is_still_found else set()):
            wrong.append((phrase, trace.gaps, trace.flagged()))
    assert not wrong, "\n".join(map(repr, wrong))
    assert f"{cli.name} {LATER} is not understood" in trace.gaps[0]["detail"]
