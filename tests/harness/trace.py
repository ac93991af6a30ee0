"""An exported session."""

import json


class Trace:
    def __init__(self, jsonl, why):
        self.why = why  # runs `observer why` on an id
        self.records = [json.loads(line) for line in jsonl.split("\n") if line]
        self.calls = {call["id"]: call for call in self.of_type("call")}
        self.effects = self.of_type("effect")
        self.findings = self.of_type("finding")
        self.gaps = self.of_type("gap")

    def of_type(self, kind):
        return [record for record in self.records if record["type"] == kind]

    def calls_of(self, step):
        return [call for call in self.calls.values() if call.get("agent_call_id") == step]

    def step_of(self, effect):
        """The id of the scenario's step that owns an effect, or None if no call does."""
        return None if effect["call"] is None else self.calls[effect["call"]].get("agent_call_id")

    def decisions(self):
        """The outcome and who gave it, by step."""
        return {one["agent_call_id"]: (one["outcome"], one["by"]) for one in self.calls.values()}

    def flagged(self):
        """The step, the reason and the target's last name, of each effect not explained."""
        return {
            (self.step_of(one), one["reason"], one.get("path", one.get("address")).split("/")[-1])
            for one in self.effects
            if one["verdict"] != "explained"
        }
