"""`export --since`, with no session."""

import json
from collections import Counter

import pytest
from jsonschema import Draft202012Validator
from playwright.sync_api import expect

from harness.browser import picture
from harness.daemon import ADA, objects
from harness.installed import REPOSITORY
from harness.readers import fields, read_lanes, read_ocsf, read_spans

GATEWAY = {"conversation": "chat-<b>7</b>", "platform": "telegram", "sender": "ada"}


@pytest.fixture
def week(daemon):
    """Three sessions and a downtime. Returns their ids, and those of the findings."""
    daemon.run("mkdir", "../shop")
    daemon.files("old", "../notes", "../shop/orders.db")
    daemon.run("sh", "-c", "echo rm old > tidy.sh")
    first = daemon.agent().hello()
    found = first.shell("sh tidy.sh", by="person") + first.shell("sh -c 'echo >> ../notes'")
    daemon.finish(first)
    daemon.ask("resolve", found[1]["id"], "--note", "my own script")
    daemon.stop()
    second = daemon.start().agent(cwd=daemon.box.home / "shop").hello()
    found += second.hide_delete("orders.db", **GATEWAY)
    second.do("link.send('gap', detail='it gave up')")
    third = daemon.agent().hello()
    third.shell("true")
    return [one.session for one in (first, second, third)], [one["id"] for one in found]


def test_every_format_covers_every_session(daemon, week):
    def export(format, *flags, since="7d"):
        return daemon.ask("export", "--since", since, "--format", format, *flags).stdout

    sessions, findings = week
    lines = objects(export("jsonl"))
    schema = json.loads((REPOSITORY / "docs/export.schema.json").read_text())
    for line in lines:
        Draft202012Validator(schema).validate(line)
    assert [line["id"] for line in lines if line["type"] == "session"] == sessions
    counts = Counter(line["type"] for line in lines)
    assert (counts["finding"], counts["downtime"]) == (3, 1)

    alerts = [one for one in read_ocsf(export("ocsf")) if one["class_uid"] == 2004]
    states = {one["finding_info"]["uid"]: one["status_id"] for one in alerts}
    assert [states[id] for id in findings] == [1, 4, 1] and len(alerts) == 4 + counts["gap"]

    resources = read_spans(export("otlp")).resource_spans
    downtime, *roots = (one.scope_spans[0].spans[0] for one in resources)
    assert [fields(root)["observer.session.id"] for root in roots] == sessions
    assert downtime.name == "observer.downtime"

    groups = {lane["group"] for lane in read_lanes(export("perfetto"))}
    assert groups >= {"Downtime", *(f"{id} Calls" for id in sessions)}
    assert all(id in export("markdown") for id in sessions + findings)

    narrowed = export("jsonl", "--conversation", GATEWAY["conversation"])
    assert [id for id in sessions if id in narrowed] == sessions[1:2]
    assert sessions[1] not in export("jsonl", sessions[0])
    assert daemon.ask("export", "--since", "7d", "--fail-on", "high", check=False).returncode == 3


def test_an_empty_period_is_well_formed(daemon):
    def export(format):
        return daemon.ask("export", "--since", "1h", "--format", format).stdout

    assert export("jsonl") == export("ocsf") == ""
    assert not read_spans(export("otlp")).resource_spans
    assert json.loads(export("perfetto"))["traceEvents"] == []
    assert all("0 sessions" in export(format) for format in ("html", "markdown"))


def test_the_page_opens_on_what_is_open(daemon, week, visit):
    sessions, (approved, closed, remote) = week
    daemon.ask("export", "--since", "7d", "-o", "../week.html")
    page = visit(daemon.box.home / "week.html")
    expect(page.locator("h1")).to_contain_text("2 findings")
    order = [one.get_attribute("id") for one in page.locator("main section").all()]
    assert order == ["open", "downtime", "sessions", "closed"]
    expect(page.locator("#open .project")).to_have_count(2)
    expect(page.locator("#open article").first).to_be_in_viewport()

    def item(id):
        return page.locator(f'[id="{id}"]')

    expect(item(approved)).to_contain_text("What the approver saw")
    expect(item(remote)).not_to_contain_text("approver")
    expect(item(remote)).to_contain_text(GATEWAY["conversation"])
    expect(page.locator("#closed").locator(item(closed))).to_contain_text("my own script")
    expect(page.locator("#downtime")).to_contain_text("was down from")
    expect(item(sessions[1]).locator(".warning")).to_contain_text("UTC: ")
    head = daemon.trace(sessions[0]).of_type("chain")[0]["head"]
    for part in (head, str(ADA)):
        expect(item(sessions[0])).to_contain_text(part)
    picture(page, "period")
    page.set_viewport_size({"width": 380, "height": 800})
    picture(page, "period-narrow")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.fill("#search", "orders")
    expect(page.locator(".finding:visible")).to_have_count(1)
