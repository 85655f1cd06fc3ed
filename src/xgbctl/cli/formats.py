"""`-o json` and `-o yaml`. Each format escapes control characters by its own rules."""

import json
import sys
from typing import Any

from xgbctl.cli.terminal import show


def show_document(document: dict[str, Any], format_: str) -> None:
    if format_ == "json":
        show(json.dumps(document, indent=4))
        return
    from xgbctl.manifest.documents import dump

    # In UTF-8 whatever the locale, since an escape would change what the document says.
    sys.stdout.buffer.write(dump([document]).encode())
    sys.stdout.flush()
