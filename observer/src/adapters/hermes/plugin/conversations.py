"""What is known of each conversation: its parent, where it takes place and with whom."""

from dataclasses import dataclass

from .host import attempt
from .internals import session_variable
from .link import Message
from .recent import Recent

MAX_DEPTH = 16


@dataclass
class Conversation:
    """One of Hermes's sessions."""

    parent: str | None = None
    platform: str | None = None
    sender: str | None = None


class Conversations:
    """The recent ones, by Hermes's session id."""

    def __init__(self) -> None:
        self._known: Recent[str, Conversation] = Recent()

    def begin_turn(self, name: str, platform: str, sender: str) -> None:
        """Call it on the turn's thread, where the gateway keeps the sender's name."""
        known = self._known.get(name) or Conversation()
        if known.parent is None:
            shown = attempt(lambda: session_variable("HERMES_SESSION_USER_NAME"), "")
            both = f"{shown} ({sender})" if shown and sender and shown != sender else None
            known = Conversation(None, platform or None, both or sender or shown or None)
        self._known.put(name, known)

    def begin_subagent(self, name: str, parent: str) -> None:
        """A subagent works for whoever its parent does."""
        known = self._known.get(parent) or Conversation()
        self._known.put(name, Conversation(parent, known.platform, known.sender))

    def lineage(self, name: str) -> list[str]:
        """The conversation, then its parent, and so on."""
        names = [name]
        while len(names) < MAX_DEPTH and (known := self._known.get(names[-1])) and known.parent:
            names.append(known.parent)
        return names

    def fields(self, name: str | None) -> Message:
        """The fields of a `call` message that describe its conversation."""
        known = self._known.get(name or "") or Conversation()
        return {
            "conversation": name,
            "parent_conversation": known.parent,
            "platform": known.platform,
            "sender": known.sender,
        }
