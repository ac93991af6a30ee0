name: observer
version: "0.1.0"
description: Reports tool calls and who approved them to observer. Never blocks or changes a call.
