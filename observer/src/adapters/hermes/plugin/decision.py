"""A decision, in the protocol's words."""

from typing import Literal, NamedTuple

Outcome = Literal["allowed", "refused", "pending", "unknown"]
By = Literal[
    "person",
    "grant",
    "allowlist",
    "model",
    "unprompted",
    "bypass",
    "timeout",
    "rule",
    "guard",
    "unknown",
]


class Decision(NamedTuple):
    """What stands for a call, and who says so."""

    outcome: Outcome
    by: By = "unknown"
    detail: str | None = None


UNPROMPTED = Decision("allowed", "unprompted")
UNSETTLED = Decision("unknown")  # a prompt or a refusal is to come
PENDING = Decision("pending")
UNREADABLE = Decision("allowed", "unknown", "Hermes's approval state could not be read")
