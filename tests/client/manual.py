"""The examples in docs/commands.md."""

import re

from testbed import REPOSITORY

TEXT = (REPOSITORY / "docs/commands.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)


def commands(block):
    """Without the leading "xgbctl"."""
    return [line.removeprefix("xgbctl ") for line in block.replace("\\\n", "").splitlines()]
