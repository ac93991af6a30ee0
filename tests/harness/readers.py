"""Readers of the other formats that are not ours. Each fails on what its specification forbids."""

import base64
import json
import re
import subprocess
from functools import cache

from google.protobuf.json_format import Parse, ParseDict
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from .installed import TRACE_MODEL

READ_TRACE = """
const { buildModel } = require("@tracerbench/trace-model");
const model = buildModel(JSON.parse(fs.readFileSync(0, "utf8")));
const lanes = model.processes.flatMap((process) => process.threads.map((thread) => ({
  group: process.name,
  events: thread.events.map(({ cat, start, end }) => ({ cat: String(cat), start, end })),
})));
console.log(JSON.stringify(lanes));
"""


@cache
def ocsf_validator(version, class_uid, profiles):
    schemas = OcsfJsonSchemaEmbedded(get_ocsf_schema(version=version))
    name = schemas.lookup_class_name_from_uid(class_uid=class_uid)
    return Draft202012Validator(schemas.get_class_schema(name, profiles=list(profiles)))


def read_ocsf(text):
    events = [json.loads(line) for line in text.split("\n") if line]
    for event in events:
        about = event["metadata"]
        profiles = tuple(about["profiles"])
        ocsf_validator(about["version"], event["class_uid"], profiles).validate(event)
    return events


def read_spans(text):
    document = json.loads(text)
    spans = (span for one in document["resourceSpans"] for span in one["scopeSpans"][0]["spans"])
    # OTLP has its ids in hex, where plain protobuf JSON has base64.
    for span in spans:
        for key, digits in (("traceId", 32), ("spanId", 16), ("parentSpanId", 16)):
            if key in span:
                assert re.fullmatch(f"[0-9a-f]{{{digits}}}", span[key])
                span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return ParseDict(document, TracesData())


def read_logs(body):
    request = Parse(body, ExportLogsServiceRequest())
    return [log for one in request.resource_logs for log in one.scope_logs[0].log_records]


def fields(item):
    return {field.key: field.value.string_value for field in item.attributes}


def read_lanes(text):
    command = ["node", "-e", READ_TRACE]
    return json.loads(subprocess.check_output(command, input=text.encode(), cwd=TRACE_MODEL))
