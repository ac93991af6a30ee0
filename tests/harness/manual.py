"""The manual's examples, so that tests run what people copy."""

import re

from .installed import REPOSITORY


def blocks(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)
