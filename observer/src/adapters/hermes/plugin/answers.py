"""Who answered a prompt."""

from . import internals
from .decision import By, Decision, Outcome
from .host import UnsupportedError

OUTCOMES: dict[str, Outcome] = {
    "once": "allowed",
    "session": "allowed",
    "always": "allowed",
    "smart_approve": "allowed",
    "deny": "refused",
    "timeout": "refused",
    "smart_deny": "refused",
}
UNANSWERED = ("cancelled", "notify_failed", "transport_")
GUARDS = ("readonly-guard", "agent-chaperone")


def answered(surface: str, choice: str, waited: float) -> Decision:
    """The decision behind `post_approval_response`. Call it on the thread that asked."""
    if choice.startswith(UNANSWERED):
        return Decision("refused", "unknown", choice)
    if choice not in OUTCOMES:
        raise UnsupportedError(f"a prompt got the new answer {choice!r:.80}")
    outcome = OUTCOMES[choice]
    if choice == "timeout":
        return Decision(outcome, "timeout")
    if choice.startswith("smart_"):
        return Decision(outcome, "model")
    by = answerer(surface, outcome, waited)
    return Decision(outcome, by, choice if by in ("person", "unknown") else None)


def answerer(surface: str, outcome: Outcome, waited: float) -> By:
    """Who gave `outcome` on `surface`, after `waited` seconds."""
    if surface.startswith("transport:"):  # another plugin shows the prompt, or answers it itself
        return "unknown"
    if surface.startswith("mcp-trust/"):
        surface = "gateway" if internals.presence()[1] else "cli"
    if surface not in ("cli", "gateway"):
        raise UnsupportedError(f"a prompt was answered in the new place {surface!r:.80}")
    by = "person" if surface == "gateway" else internals.prompt_answerer(outcome, waited)
    is_cut_short = by == "person" and outcome == "refused" and internals.is_interrupted()
    return "unknown" if is_cut_short else by


def vetoed(message: str) -> Decision:
    """Another plugin's block."""
    return Decision("refused", "guard", next((g for g in GUARDS if g in message[:120]), None))
