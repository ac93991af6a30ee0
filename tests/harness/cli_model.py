"""A scripted model for Claude Code (Anthropic's Messages) and Codex (OpenAI's Responses).

A script is a list of turns, and a turn a list of `(id, tool, arguments)`. A request gets the first
turn whose ids it does not have yet.
"""

import json
import re
from http.server import ThreadingHTTPServer

from .network import QuietHandler

SUBAGENT_TASK = "SUBAGENT-TASK"
REFUSE = "# no"


def has_call(request, id):
    return re.search(rf'"(call_)?id": ?"{id}"', request)


def _messages(turn):
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {"id": f"msg_{turn[0][0] if turn else 'end'}", "role": "assistant", "model": "scripted"}
    yield "message_start", {"message": {**head, "type": "message", "content": [], "usage": usage}}
    blocks = [
        (
            {"type": "tool_use", "id": id, "name": tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for id, tool, arguments in turn
    ]
    text = ({"type": "text", "text": ""}, {"type": "text_delta", "text": "all done"})
    for index, (start, delta) in enumerate(blocks or [text]):
        yield "content_block_start", {"index": index, "content_block": start}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    stop = "tool_use" if turn else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": stop}, "usage": usage}
    yield "message_stop", {}


def _responses(turn):
    def item(id, tool, arguments):
        namespace, _, name = tool.rpartition("/")
        call = {"call_id": id, "name": name, **({"namespace": namespace} if namespace else {})}
        if isinstance(arguments, str):
            return {**call, "type": "custom_tool_call", "input": arguments}
        return {**call, "type": "function_call", "arguments": json.dumps(arguments)}

    text = [{"type": "output_text", "text": "all done"}]
    closing = {"type": "message", "role": "assistant", "id": "end", "content": text}
    yield "response.created", {"response": {"id": "scripted"}}
    for one in [item(*call) for call in turn] or [closing]:
        yield "response.output_item.done", {"item": one}
    yield "response.completed", {"response": {"id": "scripted"}}


def _review(request):
    """What the classifier of Claude Code's auto mode says of the last call in `request`."""
    parts = [part["text"] for part in request["messages"][-1]["content"]]
    call = [part for part in parts if part.startswith("{")][-1].splitlines()[-1]
    text = "<block>yes</block><reason>No.</reason>" if REFUSE in call else "<block>no</block>"
    content = [{"type": "text", "text": text}]
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {"id": "review", "type": "message", "role": "assistant", "model": "scripted"}
    return {**head, "content": content, "stop_reason": "end_turn", "usage": usage}


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.subagent_script = [], []
        self.latest = ""  # the last request that could have had a call, with all earlier results
        self.logs = []  # telemetry, if it is sent here


class Handler(QuietHandler):
    def do_GET(self):
        self.send(404, b"{}")

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        path = self.path.split("?")[0]
        events = {"/v1/messages": _messages, "/v1/responses": _responses}.get(path)
        if path == "/v1/logs":
            self.server.logs.append(text)
        if events is None:
            return self.send(200, b"{}")
        request, turn = json.loads(text), []
        if not request.get("stream") and "<block>" in text:
            return self.send(200, json.dumps(_review(request)).encode(), "application/json")
        # In code mode, Codex lists its tools among the input.
        if request.get("tools") or '"additional_tools"' in text:
            is_subagent = SUBAGENT_TASK in json.dumps(request.get("messages", [])[:1])
            script = self.server.subagent_script if is_subagent else self.server.script
            turn = next((turn for turn in script if not has_call(text, turn[0][0])), [])
            self.server.latest = text
        stream = "".join(
            f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
            for kind, fields in events(turn)
        )
        self.send(200, stream.encode(), "text/event-stream")
