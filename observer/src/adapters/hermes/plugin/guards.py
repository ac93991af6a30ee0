"""Which guards the settings ask for."""

from . import internals


def is_enabled(plugin: str) -> bool:
    """Whether the settings ask for the plugin, be it installed or not."""

    def is_in(name: str) -> bool:
        listed = (internals.settings().get("plugins") or {}).get(name) or []
        return any(str(entry).endswith(plugin) for entry in listed)

    return is_in("enabled") and not is_in("disabled")
