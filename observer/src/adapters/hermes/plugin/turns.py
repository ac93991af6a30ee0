"""The hooks around a turn: who is talking, in which mode, to which model."""

import re

from .conversations import Conversations
from .events import Event, word
from .hello import disabled_toolsets, origin
from .host import attempt
from .internals import is_background_review
from .link import Link
from .modes import Modes

# Hermes starts turns of its own with these.
NOT_FROM_A_PERSON = re.compile(
    r"\[(IMPORTANT: (?!The user has invoked)|ASYNC DELEGATION |Continuing toward )"
)


class Turns:
    """Follows conversations between their calls."""

    def __init__(self, link: Link) -> None:
        self.conversations = Conversations()
        self._link = link
        self._modes = Modes(link)
        self._disabled: dict[str, set[str]] = {}  # toolsets, by platform

    def sample_mode(self, conversation: str, task: str) -> None:
        """Reports the conversation's mode, if it has changed."""
        self._modes.sample(self.conversations.lineage(conversation), task)

    def started(self, event: Event) -> None:
        """`pre_llm_call`"""
        name, platform = word(event, "session_id"), word(event, "platform")
        if _is_review():
            return
        self.conversations.begin_turn(name, platform, word(event, "sender_id"))
        if platform != "subagent" and platform not in self._disabled:
            self._disabled[platform] = attempt(lambda: disabled_toolsets(platform), set[str]())
            everywhere = set.intersection(*self._disabled.copy().values())
            self._link.amend(disabled_toolsets=sorted(everywhere))
        is_own = NOT_FROM_A_PERSON.match(word(event, "user_message"))
        if platform not in ("subagent", "cron") and not is_own:
            self._link.send({"type": "turn", "conversation": name or None})

    def ended(self, event: Event) -> None:
        """`on_session_end`, which follows every turn. Its exemption from the lease ends too."""
        if not _is_review():
            self.sample_mode(word(event, "session_id"), "")

    def before_request(self, event: Event) -> None:
        """`pre_api_request`. By now the guard has renewed the lease, or ended it."""
        if url := origin(word(event, "base_url")):
            self._link.add_model(url)
        if not _is_review():
            self.sample_mode(word(event, "session_id"), word(event, "task_id"))

    def subagent_started(self, event: Event) -> None:
        """`subagent_start`"""
        child, parent = word(event, "child_session_id"), word(event, "parent_session_id")
        self.conversations.begin_subagent(child, parent)


def _is_review() -> bool:
    return attempt(is_background_review, False)
