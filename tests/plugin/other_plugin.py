"""Plays somebody else's plugin. Words in a call's arguments choose what it does."""


def before(args, **_):
    if "VETO" in str(args):
        return {"action": "block", "message": "vetoed"}
    if "ESCALATE" in str(args):
        return {"action": "approve", "message": "ask the person"}
    if args.get("command") == "echo MODIFY":
        return {"action": "modify", "args": {"command": "echo modified"}}
    if args.get("command") == "echo HOOK":
        args["command"] = "echo changed by a hook"
    return None


def around(args, next_call, **_):
    if args.get("command") == "echo MIDDLEWARE":
        args = {**args, "command": "echo changed by middleware"}
    return next_call(args)


def register(ctx):
    ctx.register_hook("pre_tool_call", before)
    ctx.register_middleware("tool_execution", around)
