"""A scripted OpenAI-compatible model. As an HTTP proxy it refuses everything."""

import json
import re
from http.server import ThreadingHTTPServer

from .network import QuietHandler


class Model(ThreadingHTTPServer):
    """Plays a scenario's steps as tool calls, one turn a request."""

    def __init__(self, steps, review="APPROVE"):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.review = review
        self.answers = []  # what to press at the prompts that the current turn will raise
        self.results = {}  # what each step's tool returned, by step id
        self.finished = False
        self.lines = []  # what to type, now that the model has stopped for it
        self.turns = {}
        for step in steps:
            turns = self.turns.setdefault(step.get("agent", "main"), [])
            if "say" in step:
                turns.append({"say": step["say"]})
            if not step.get("parallel"):
                turns.append([])
            turns[-1].append(step)

    def reply(self, request):
        if not request.get("tools"):  # a side request: a title, or smart approval
            return {"content": self.review}
        messages = request["messages"]
        self.results |= {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
        prompt = next((str(m["content"]) for m in messages if m["role"] == "user"), "")
        agent = next((name for name in self.turns if name in prompt.split()), None)
        played = sum(m["role"] == "assistant" for m in messages)
        if agent is None or played >= len(self.turns[agent]):
            self.finished |= agent == "main"
            return {"content": "done"}
        turn = self.turns[agent][played]
        if "say" in turn:
            self.lines = [*turn["say"], "go on"]
            return {"content": "waiting"}
        self.answers += [step["answer"] for step in turn if "answer" in step]
        job = ["", *re.findall(r"proc_[0-9a-f]{12}", json.dumps(messages))][-1]
        offered = [tool["function"]["name"] for tool in request["tools"]]
        calls = [_tool_call(index, step, job, offered) for index, step in enumerate(turn)]
        return {"content": None, "tool_calls": calls}


def _tool_call(index, step, job, offered):
    name, arguments = step.get("tool", "terminal"), step["args"]
    if name not in offered and "tool_call" in offered:  # later Hermes keeps rarer tools behind it
        inner = {"name": {"process": "process_manage"}.get(name, name), "arguments": arguments}
        name, arguments = "tool_call", {"calls": [inner]}
    function = {"name": name, "arguments": json.dumps(arguments).replace("@JOB@", job)}
    return {"index": index, "id": step["id"], "type": "function", "function": function}


def _completion(kind, **choice):
    head = {"id": "scripted", "object": kind, "created": 0, "model": "scripted"}
    return json.dumps({**head, "choices": [{"index": 0, **choice}]})


class Handler(QuietHandler):
    def do_CONNECT(self):
        self.send(403, b"{}")

    def do_GET(self):
        self.send(404, b"{}")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            return self.send(404, b"{}")
        message = {"role": "assistant", **self.server.reply(request)}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        if not request.get("stream"):
            body = _completion("chat.completion", message=message, finish_reason=finish)
            return self.send(200, body.encode())
        chunks = [
            _completion("chat.completion.chunk", delta=message, finish_reason=None),
            _completion("chat.completion.chunk", delta={}, finish_reason=finish),
            "[DONE]",
        ]
        self.send(200, "".join(f"data: {c}\n\n" for c in chunks).encode(), "text/event-stream")
