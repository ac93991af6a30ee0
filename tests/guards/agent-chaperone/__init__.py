"""Stands in for agent-chaperone's plugin: it asks the hook, and lets a call by if that fails."""

import json
import subprocess


def screen(tool_name, args, **_):
    if tool_name not in ("terminal", "write_file"):
        return None
    call = json.dumps({"tool_name": tool_name, "tool_input": args})
    command = ["agent-chaperone", "hook", "pre", "--client", "hermes"]
    answer = subprocess.run(command, input=call, capture_output=True, text=True).stdout
    return json.loads(answer or "null")


def register(ctx):
    ctx.register_hook("pre_tool_call", screen)
