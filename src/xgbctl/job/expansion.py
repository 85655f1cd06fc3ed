"""The kubelet's expansion of `$(NAME)` in a container's command, arguments and variables."""

import re
from collections.abc import Mapping


def expand(text: str, values: Mapping[str, str]) -> str:
    """$(NAME) if NAME is set, and $$ for $."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[1] is None else values.get(m[1], m[0]), text
    )


def escape(text: str) -> str:
    """What expands to exactly `text`, whichever variables are set."""
    return text.replace("$", "$$")
