"""Alerts that arrive: the cursor, retries, the final size, OCSF and a collector."""

import configparser
import json
import shlex
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import PIPE

import pytest

from harness.daemon import objects
from harness.manual import blocks
from harness.readers import fields, read_logs, read_ocsf
from harness.tail import Tail
from programs import wait_for


class Server(ThreadingHTTPServer):
    """It answers with each of `refusals` in turn, and then keeps what is posted."""

    def __init__(self, daemon, refusals=(), certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.refusals, self.posts = list(refusals), []
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever).start()
        daemon.cleanup.callback(self.server_close)
        daemon.cleanup.callback(self.shutdown)

    def logs(self):
        return [log for _, _, body in self.posts for log in read_logs(body)]

    def findings(self):
        return {fields(log).get("observer.finding.id") for log in self.logs()} - {None}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.refusals.pop(0) if self.server.refusals else 200
        if status == 200:
            self.server.posts.append((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def heard(daemon):
    """What `--on-finding 'cat >> ../heard'` has got, of one type."""
    daemon.files("../heard")
    file = daemon.box.home / "heard"
    return lambda kind: [one for one in objects(file.read_text()) if one["type"] == kind]


def lose(daemon, name, agent=None):
    daemon.files(name)
    return (agent or daemon.agent().hello()).hide_delete(name)[0]["id"]


def ids(lines):
    return [line["id"] for line in lines]


def test_a_cursor_resumes_where_it_stopped(daemon):
    daemon.files("a", "b")
    cursor, agent = daemon.box.home / "state/cursor", daemon.agent().hello()
    tail = Tail(daemon, "--json", "--cursor", cursor)
    before = cursor.read_text()
    tail.until(agent.hide_delete("a")[0]["id"])
    wait_for(lambda: cursor.read_text() != before)
    tail.process.kill()

    missed = [agent.hide_delete("b")[0]["id"], lose(daemon, "c")]
    daemon.finish(agent)
    daemon.stop()
    daemon.start()
    tail = Tail(daemon, "--json", "--cursor", cursor)
    assert ids(tail.lines("finding")) == missed and len(tail.lines("downtime")) == 1
    tail.process.kill()
    tail = Tail(daemon, "--json", "--cursor", cursor)
    assert tail.lines("finding") == tail.lines("downtime") == []


def test_a_cursor_outlasts_its_store(daemon):
    lose(daemon, "a"), lose(daemon, "b")
    Tail(daemon, "--cursor", "../cursor").process.kill()
    daemon.stop()
    for file in daemon.store.glob("observer.db*"):
        file.unlink()
    finding = lose(daemon.start(), "c")
    assert ids(Tail(daemon, "--json", "--cursor", "../cursor").lines("finding")) == [finding]


def test_with_a_cursor_it_tells_of_a_daemon_that_does_not_come(unstarted):
    line = [unstarted.observer, "tail", "--json", "--cursor", "../cursor"]
    tail = unstarted.spawn(*line, stdout=PIPE)
    assert json.loads(tail.stdout.readline())["type"] == "downtime"
    finding = lose(unstarted.start(), "a")
    assert json.loads(tail.stdout.readline())["id"] == finding


def test_a_file_that_is_no_cursor_is_left_alone(daemon):
    daemon.run("sh", "-c", "echo precious > notes")
    done = daemon.ask("tail", "--cursor", "notes", check=False)
    assert (done.returncode, "is not a tail's cursor" in done.stderr) == (1, True)
    assert (daemon.box.work / "notes").read_text() == "precious\n"


def test_a_failed_command_is_tried_again_and_holds_the_cursor(daemon, heard):
    flags = ["--cursor", "../cursor", "--on-finding", "test -e ../up && cat >> ../heard"]
    tail = Tail(daemon, *flags)
    finding = lose(daemon, "old")
    assert "trying again" in tail.process.stderr.readline()
    tail.process.kill()
    tail = Tail(daemon, *flags)
    later = lose(daemon, "other")
    assert "trying again" in tail.process.stderr.readline()
    daemon.files("../up")
    wait_for(lambda: set(ids(heard("finding"))) == {finding, later})


def test_the_command_hears_of_gaps_and_downtime(daemon, heard):
    Tail(daemon, "--severity", "critical", "--on-finding", "cat >> ../heard")
    daemon.agent().hello().do("link.send('gap', detail='it gave up')")
    wait_for(lambda: heard("gap"))
    daemon.stop()
    wait_for(lambda: heard("downtime"))
    daemon.start()
    wait_for(lambda: len(heard("downtime")) == 2)
    assert [one["until"] is None for one in heard("downtime")] == [True, False]
    assert all(one["summary"] for one in heard("gap") + heard("downtime"))


def test_the_command_hears_a_slow_findings_final_size(daemon, heard):
    daemon.files(*(f"{number}.jpg" for number in range(60)))
    Tail(daemon, "--on-finding", "cat >> ../heard")
    daemon.agent().hello().shell("sh -c 'for one in *.jpg; do rm $one; sleep 0.12; done'")

    def alerts():
        return heard("finding") + heard("finding_update")

    wait_for(lambda: alerts() and alerts()[-1]["count"] == 60)
    assert "60 files" in alerts()[-1]["summary"] and len(alerts()) < 8


def test_it_streams_ocsf(daemon):
    daemon.files("../one", "../two")
    tail, agent = Tail(daemon, "--format", "ocsf", "--all"), daemon.agent().hello()
    (finding,) = agent.shell("sh -c 'echo >> ../one; sleep 1; echo >> ../two'")
    agent.do("link.send('gap', detail='it gave up')")
    daemon.finish(agent)
    tail.until("it gave up")
    daemon.stop()
    daemon.start()
    events = read_ocsf(tail.until("was down from").rpartition("\n")[0])
    assert len({event["metadata"]["uid"] for event in events}) == len(events)
    assert {event["class_uid"] for event in events} == {1001, 1007, 2004}
    alerts = [event["finding_info"] for event in events if event["class_uid"] == 2004]
    assert {one["types"][0] for one in alerts} == {finding["reason"], "gap", "downtime"}


def test_a_collector_gets_every_finding_though_it_was_busy_and_the_tail_was_killed(daemon):
    collector = Server(daemon, [503] * 1000)
    daemon.box.env["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Bearer%20made-up, X-Team=a"
    flags = ["--cursor", "../cursor", "--otlp", collector.url]
    tail = Tail(daemon, *flags)
    found = {lose(daemon, "a")}
    assert "503" in tail.process.stderr.readline()
    tail.process.kill()
    found.add(lose(daemon, "b"))
    collector.refusals = [429, 502]
    Tail(daemon, *flags)
    wait_for(lambda: collector.findings() == found)
    (path, headers, _), log = collector.posts[0], collector.logs()[0]
    assert (path, headers["Content-Type"]) == ("/v1/logs", "application/json")
    assert headers["Authorization"] == "Bearer made-up"
    assert (log.event_name, log.severity_number) == ("observer.finding", 17)
    assert "deleted" in log.body.string_value and log.time_unix_nano


def test_a_collector_that_refuses_ends_the_tail_and_loses_nothing(daemon):
    collector = Server(daemon, [401])
    flags = ["--cursor", "../cursor", "--otlp", f"{collector.url}/v1/logs"]
    tail = Tail(daemon, *flags)
    finding = lose(daemon, "a")
    assert (tail.process.wait(30), "401" in tail.process.stderr.read()) == (1, True)
    Tail(daemon, *flags)
    wait_for(lambda: collector.findings() == {finding})


def test_a_collector_over_tls_must_be_trusted(daemon):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    daemon.run("openssl", *f"{request} {extensions} -keyout key -out cert".split())
    collector = Server(daemon, certificate=[daemon.box.work / "cert", daemon.box.work / "key"])
    flags = ["--cursor", "../cursor", "--otlp", collector.url]
    tail = Tail(daemon, *flags)
    finding = lose(daemon, "a")
    assert "cannot reach" in tail.process.stderr.readline() and not collector.posts
    tail.process.kill()
    daemon.box.env["SSL_CERT_FILE"] = str(daemon.box.work / "cert")
    Tail(daemon, *flags)
    wait_for(lambda: collector.findings() == {finding})


def test_the_manuals_service_notifies_a_desktop_and_a_webhook(daemon):
    (unit,), (script, *_) = blocks("alerts.md", "ini"), blocks("alerts.md", "sh")
    home, tools, webhook = daemon.box.home, daemon.box.root / "bin", Server(daemon, [500])
    unit = unit.replace("%h", str(home)).replace("%S", f"{home}/state")
    unit = unit.replace("/usr/bin/observer", str(daemon.observer))
    for path, text in [
        (home / ".local/bin/observer-notify", script),
        (tools / "notify-send", f'#!/bin/sh\nprintf "%s\\n" "$@" >> {home}/desktop'),
        (home / "observer-alerts.service", unit),
    ]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o644 if text is unit else 0o755)
    assert daemon.run("systemd-analyze", "verify", path, user=0).stderr == ""
    settings = configparser.ConfigParser()
    settings.read_string(unit)
    flags = shlex.split(settings["Service"]["ExecStart"])[2:]
    daemon.box.env["PATH"] = f"{tools}:{daemon.box.env['PATH']}"
    Tail(daemon, *flags).process.kill()
    daemon.files("../desktop", "<b>old")
    daemon.agent().hello().hide_delete("*old")
    tail = Tail(daemon, *flags)
    wait_for(lambda: "&lt;b&gt;old" in (home / "desktop").read_text())
    tail.process.kill()
    daemon.box.env["WEBHOOK"] = webhook.url
    Tail(daemon, *flags)
    lose(daemon, "other")
    wait_for(lambda: any("other" in json.loads(body)["text"] for _, _, body in webhook.posts))


def test_the_manuals_ci_job_fails_on_a_loss_and_leaves_a_summary(unstarted):
    (_, job), box = blocks("alerts.md", "yaml"), unstarted.box
    steps = [line.split("run: ")[1] for line in job.split("\n") if "run: " in line]
    run, *reports = [step.replace("sudo ", "") for step in steps if "--store" in step]
    box.shell("touch precious; echo 'rm precious' > agent.sh")
    summary = box.root / "summary"
    box.env |= {"RUNNER_TEMP": str(box.root / "tmp"), "GITHUB_STEP_SUMMARY": str(summary)}
    box.env["PATH"] += f":{box.root}"
    run = run.split(" -- ")[0] + " --as-call -- sh agent.sh"
    assert box.run("bash", "-ec", run, check=False).returncode == 3
    box.shell("\n".join(reports))
    assert all("precious" in file.read_text() for file in (summary, box.work / "review.html"))
