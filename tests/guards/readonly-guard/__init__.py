"""Stands in for readonly-guard: its state file, `/readonly MODE`, its lease and its vetoes."""

import json
import os
import time
from pathlib import Path

STATE = Path(os.environ["HERMES_HOME"], "readonly-guard.state")
PROBES = ("ls", "cat", "sort", "git")


def sessions():
    return json.loads(STATE.read_text())["sessions"] if STATE.exists() else {}


def save(session, entry):
    draft = STATE.with_name(f".{STATE.name}.tmp")
    draft.write_text(json.dumps({"version": 2, "sessions": sessions() | {session: entry}}))
    draft.replace(STATE)


def switch(mode):
    entry = {"mode": mode, "updated_by": "slash_command", "renewed_at": time.time()}
    save(os.environ["HERMES_SESSION_ID"], entry)
    return mode


def renew(session_id, task_id, **_):
    if entry := sessions().get(session_id):
        save(session_id, entry | {"renewed_at": time.time(), "renewed_turn": task_id})


def guard(tool_name, args, session_id, **_):
    mode = sessions().get(session_id, {}).get("mode", "readonly")
    is_probe = tool_name == "read_file" or args.get("command", "-").split()[0] in PROBES
    is_plan = mode == "plan" and ".hermes/plans/" in args.get("path", "")
    if mode == "writable" or is_probe or is_plan:
        return None
    message = "BLOCKED: this session is in read-only mode (readonly-guard)."
    return {"action": "block", "message": message}


def register(ctx):
    ctx.register_hook("pre_tool_call", guard)
    ctx.register_hook("pre_llm_call", renew)
    ctx.register_command("readonly", switch)
