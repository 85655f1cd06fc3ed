"""`-o json` and `-o yaml`. Both escape control characters by their own rules."""

import json
from typing import Any

from xgbctl.cli.terminal import show


def show_document(document: dict[str, Any], format_: str) -> None:
    if format_ == "json":
        show(json.dumps(document, indent=4))
        return
    from xgbctl.manifest.documents import dump

    show(dump([document]).removesuffix("\n"))
