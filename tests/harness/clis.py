"""Drives the real Claude Code and Codex as their hosts do, and plays the person at their prompts.

The person refuses a call whose text has `REFUSE` in it, and allows any other.
"""

import json
import re
import threading
from contextlib import contextmanager
from subprocess import PIPE

from .cli_model import REFUSE, has_call
from .daemon import ADA, as_user

PATIENCE = 120
OVER_ETC = 'mount -t overlay -o "lowerdir=$0:/etc" overlay /etc && exec "$@"'


class Cli:
    """One agent in a scratch daemon's sandbox, run as its ordinary user."""

    def __init__(self, daemon, model):
        self.daemon, self.box, self.model = daemon, daemon.box, model
        self.is_sandboxed = False
        self.asks = True
        self.wrapper = [daemon.observer, "run", "--"]
        self.prompts = []
        self.etc = None

    def put(self, path, text):
        self.daemon.run("sh", "-c", 'mkdir -p "${0%/*}"; cat > "$0"', path, input=text)

    def manage(self, name, text):
        """Gives the agent a file under /etc, in a mount namespace that only it and `ask` enter."""
        self.etc = self.box.root / "etc"
        (self.etc / name).parent.mkdir(parents=True, exist_ok=True)
        (self.etc / name).write_text(text)

    def as_person(self):
        """The words with which root starts a command as the agent's user."""
        private = ["unshare", "--mount", "--propagation=private", "sh", "-c", OVER_ETC, self.etc]
        return [*(private if self.etc else []), *as_user(ADA)]

    def ask(self, *arguments):
        return self.box.run(*self.as_person(), self.daemon.observer, *arguments, check=False)

    def play(self, *turns):
        """Each turn is a call, or a list of calls that are made at once. Returns the session."""
        self.model.script = [turn if isinstance(turn, list) else [turn] for turn in turns]
        self.configure()
        self.daemon.ask("install", *self.install)
        self.converse()
        assert has_call(self.model.latest, self.model.script[-1][0][0]), "it stopped early"
        return self.daemon.ended(list(self.daemon.sessions())[-1])

    @contextmanager
    def host(self, *command):
        """Yields a function that sends a message, and the messages that come."""
        line = [*self.as_person(), *self.wrapper, *command]
        process = self.daemon.spawn(*line, user=0, stdin=PIPE, stdout=PIPE)
        timer = threading.Timer(PATIENCE, process.kill)
        timer.start()
        try:
            yield (
                lambda message: print(json.dumps(message), file=process.stdin, flush=True),
                map(json.loads, process.stdout),
            )
            process.communicate()
            assert process.returncode == 0
        finally:
            timer.cancel()

    def allows(self, prompt):
        self.prompts.append(prompt)
        return REFUSE not in json.dumps(prompt)


class ClaudeCode(Cli):
    name, program = "claude-code", "claude"
    install = (name,)

    def __init__(self, daemon, model):
        super().__init__(daemon, model)
        self.home = self.box.home / ".claude"
        self.hooks_file = self.home / "settings.json"
        self.settings = {"permissions": {"deny": ["Bash(truncate *)"]}, "sandbox": {}}
        self.arguments = []
        self.mode = None
        self.box.env |= {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "made-up-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def shell(self, id, command, escalated=False, background=False):
        """It asks of its own accord, unless the command stays in the sandbox."""
        options = {
            "dangerouslyDisableSandbox": escalated and self.is_sandboxed,
            "run_in_background": background,
        }
        return id, "Bash", {"command": command, **{key: True for key in options if options[key]}}

    def write(self, id, path, text):
        return id, "Write", {"file_path": str(self.box.work / path), "content": text}

    def use_telemetry(self, port):
        self.box.env |= {
            "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
            "OTEL_LOGS_EXPORTER": "otlp",
            "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "http/json",
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"http://127.0.0.1:{port}/v1/logs",
        }

    def use_auto_mode(self):
        """With the classifier that it runs itself, which asks the scripted model."""
        self.mode = "auto"
        self.box.env["CLAUDE_CODE_AUTO_MODE_SERVER"] = "0"

    def use_proxy(self, hosts):
        self.settings["sandbox"]["network"] = {"allowedDomains": hosts}

    def add_hook(self, event, command):
        self.settings["hooks"] = {event: [{"hooks": [{"type": "command", "command": command}]}]}

    def add_server(self, name, command):
        servers = {"mcpServers": {name: {"command": command[0], "args": command[1:]}}}
        self.arguments += ["--mcp-config", json.dumps(servers)]

    def served(self, id, server, tool, **arguments):
        return id, f"mcp__{server}__{tool}", arguments

    def skip_first_run_questions(self):
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["made-up-key"]},
            "projects": {str(self.box.work): {"hasTrustDialogAccepted": True}},
        }
        self.put(self.box.home / ".claude.json", json.dumps(answers))

    def configure(self):
        self.settings["sandbox"]["enabled"] = self.is_sandboxed
        self.put(self.hooks_file, json.dumps(self.settings))

    def converse(self):
        mode = self.mode or ("manual" if self.asks else "bypassPermissions")
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        prompts = ["--permission-mode", mode, "--permission-prompt-tool", "stdio"]
        with self.host("claude", "-p", *streams, *prompts, *self.arguments) as (send, messages):
            send({"type": "user", "message": {"role": "user", "content": "go"}})
            for message in messages:
                if message["type"] == "result":
                    break
                if message["type"] == "control_request":
                    given = message["request"]["input"]
                    answer = {"behavior": "deny", "message": "Not that."}
                    if self.allows(given):
                        answer = {"behavior": "allow", "updatedInput": given}
                    head = {"subtype": "success", "request_id": message["request_id"]}
                    send({"type": "control_response", "response": {**head, "response": answer}})


class Codex(Cli):
    name = program = "codex"
    install = (name, "--trust")

    def __init__(self, daemon, model):
        super().__init__(daemon, model)
        self.home = self.box.home / ".codex"
        self.hooks_file = self.home / "hooks.json"
        self.box.env["SCRIPTED_KEY"] = "made-up-key"
        self.config = f"""
            model = "gpt-5.5"
            model_provider = "scripted"
            check_for_update_on_startup = false
            analytics.enabled = false
            features.plugins = false
            features.apps = false
            sandbox_workspace_write.exclude_slash_tmp = true
            otel.metrics_exporter = "none"
            model_providers.scripted.name = "scripted"
            model_providers.scripted.base_url = "{model.url}/v1"
            model_providers.scripted.env_key = "SCRIPTED_KEY"
        """
        self.hook = None

    def shell(self, id, command, escalated=False, background=False, **more):
        """It asks only when the model wants to leave the sandbox."""
        if escalated and self.asks:
            more |= {"sandbox_permissions": "require_escalated", "justification": "It must."}
        if background:
            more["yield_time_ms"] = 250
        return id, "exec_command", {"cmd": command, **more}

    def patch(self, id, text):
        return id, "apply_patch", f"*** Begin Patch\n{text}\n*** End Patch"

    def use_code_mode(self):
        self.config = self.config.replace("gpt-5.5", "gpt-6-sol")

    def script(self, *calls, form="{}"):
        """One call of code mode, whose script makes these. It has the id of the first."""
        lines = (f"await tools.{tool}({json.dumps(given)});" for _, tool, given in calls)
        return calls[0][0], "exec", form.replace("{}", "\n".join(lines), 1)

    def write(self, id, path, text):
        lines = "\n".join(f"+{line}" for line in text.splitlines())
        return self.patch(id, f"*** Add File: {path}\n{lines}")

    def use_telemetry(self, port):
        self.config += f"""
            otel.exporter.otlp-http.endpoint = "http://127.0.0.1:{port}/v1/logs"
            otel.exporter.otlp-http.protocol = "json"
        """

    def use_proxy(self, hosts):
        self.config += """
            sandbox_workspace_write.network_access = true
            features.network_proxy.enabled = true
            features.network_proxy.allow_local_binding = true
        """
        self.config += "".join(
            f'features.network_proxy.domains."{one}" = "allow"\n' for one in hosts
        )

    def add_hook(self, event, command):
        self.hook = {"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}}

    def add_server(self, name, command):
        self.config += f"""
            mcp_servers.{name}.command = {json.dumps(command[0])}
            mcp_servers.{name}.args = {json.dumps(command[1:])}
            mcp_servers.{name}.default_tools_approval_mode = "approve"
            mcp_servers.{name}.required = true
        """

    def served(self, id, server, tool, **arguments):
        return id, f"mcp__{server}/{tool}", arguments

    def skip_first_run_questions(self):
        self.config = re.sub(r"(features|analytics|otel)\..*", "", self.config)
        self.config += f'projects."{self.box.work}".trust_level = "trusted"\n'
        self.config += 'notice.model_migrations."gpt-5.5" = "gpt-6-sol"\n'

    def configure(self):
        self.put(self.home / "config.toml", self.config)
        rule = 'prefix_rule(pattern=["truncate"], decision="forbidden")'
        self.put(self.home / "rules/default.rules", rule)
        if self.hook:
            self.put(self.hooks_file, json.dumps(self.hook))

    def converse(self):
        with self.host("codex", "app-server") as (send, messages):

            def until(is_last):
                for message in messages:
                    if message.get("method", "").endswith("requestApproval"):
                        answer = "accept" if self.allows(message["params"]) else "decline"
                        send({"id": message["id"], "result": {"decision": answer}})
                    elif is_last(message):
                        return message
                raise AssertionError("Codex ended early")

            def ask(method, **params):
                send({"id": method, "method": method, "params": params})
                return until(lambda message: message.get("id") == method)["result"]

            ask("initialize", clientInfo={"name": "test", "version": "0"})
            send({"method": "initialized"})
            started = ask(
                "thread/start",
                cwd=str(self.box.work),
                approvalPolicy="on-request" if self.asks else "never",
                sandbox="workspace-write" if self.is_sandboxed else "danger-full-access",
            )
            text = [{"type": "text", "text": "go"}]
            ask("turn/start", threadId=started["thread"]["id"], input=text)
            until(lambda message: message.get("method") == "turn/completed")
