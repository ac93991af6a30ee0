"""Each of the other formats, as read by a reader that is not ours."""

import json
from collections import Counter
from itertools import pairwise

from markdown_it import MarkdownIt
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from harness.readers import fields, read_lanes, read_ocsf, read_spans


def export(watch, format):
    return watch.read("export", "--format", format).stdout


def test_ocsf(eventful):
    trace = eventful.trace()
    events = read_ocsf(export(eventful, "ocsf"))
    by_id = {event["metadata"]["uid"]: event for event in events}
    assert len(by_id) == len(trace.effects) + len(trace.findings) + len(trace.gaps)
    classes = {"exec": 1007, "signal": 1007, "connect": 4001, "listen": 4001}
    for effect in trace.effects:
        assert by_id[effect["id"]]["class_uid"] == classes.get(effect["kind"], 1001)
    hidden = next(e for e in trace.effects if e.get("path", "").endswith("keep.txt"))
    event, finding = by_id[hidden["id"]], by_id[hidden["finding"]]
    assert (event["type_uid"], event["disposition_id"], event["severity_id"]) == (100104, 26, 4)
    assert event["file"]["path"] == hidden["path"]
    assert finding["type_uid"] == 200401
    assert {"uid": hidden["id"]} in finding["finding_info"]["related_events"]


def test_otlp(eventful):
    trace, traces = eventful.trace(), read_spans(export(eventful, "otlp"))
    root, *spans = traces.resource_spans[0].scope_spans[0].spans

    known = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_")}
    assert len({span.span_id for span in spans}) == len(trace.calls)
    for span, call in zip(spans, trace.calls.values(), strict=True):
        said = fields(span)
        assert {key for key in said if key.startswith("gen_ai.")} <= known
        assert (span.name, span.parent_span_id) == (f"execute_tool {call['tool']}", root.span_id)
        assert said["gen_ai.tool.call.id"] == call["agent_call_id"]
        assert said["observer.decision.by"] == call["by"]
        assert (span.status.code == Status.STATUS_CODE_ERROR) == (call["outcome"] == "refused")
        carried = [fields(e)["observer.effect.id"] for e in span.events if "effect" in e.name]
        assert carried == [effect["id"] for effect in trace.effects if effect["call"] == call["id"]]
    names = Counter(event.name for span in (root, *spans) for event in span.events)
    wanted = {"effect": trace.effects, "finding": trace.findings, "gap": trace.gaps}
    assert names == {f"observer.{name}": len(items) for name, items in wanted.items()}


def test_perfetto(eventful):
    trace, text = eventful.trace(), export(eventful, "perfetto")
    counts = Counter()
    for lane in read_lanes(text):
        counts.update((lane["group"], event["cat"]) for event in lane["events"])
        slices = sorted((e["start"], e["end"]) for e in lane["events"] if e["end"] > e["start"])
        assert all(one[1] <= next[0] for one, next in pairwise(slices))
    assert counts["Calls", "call"] == len(trace.calls)
    assert counts["Findings", "finding"] == len(trace.findings)
    for kind, count in Counter(effect["kind"] for effect in trace.effects).items():
        assert counts["Processes", kind] == count
    arrows = Counter(e["ph"] for e in json.loads(text)["traceEvents"] if e["cat"] == "flow")
    assert arrows == {"s": len(trace.findings), "f": len(trace.findings)}


def test_markdown_keeps_the_watched_partys_words_in_code_blocks(eventful):
    tokens = MarkdownIt("commonmark").parse(export(eventful, "markdown"))
    code = "".join(token.content for token in tokens if token.type == "fence")
    prose = [child for token in tokens for child in token.children or []]
    assert all(finding["summary"] in code for finding in eventful.trace().findings)
    assert "@octocat" in code and "Added <b>shared</b>" in code
    assert {child.type for child in prose} <= {"text", "code_inline", "strong_open", "strong_close"}
    said = "".join(child.content for child in prose)
    assert "and incomplete" in said and "octocat" not in said
