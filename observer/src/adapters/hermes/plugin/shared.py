"""What all copies of the plugin in one process must agree on.

Hermes loads a copy for each profile and at each reload, and each copy's audit hook sees every fork.
"""

import sys
from typing import Any

from .recent import Recent


class Shared:
    """Kept on `sys`, which a reload leaves alone."""

    def __init__(self) -> None:
        self.has_seen_a_call = False
        self.is_context_copied = False
        self.interpreters: Recent[str | None, bool] = Recent()


_everything: dict[str, Any] = vars(sys)
shared: Shared = _everything.setdefault("observer_plugin_state", Shared())
