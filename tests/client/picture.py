"""Draws docs/live-view.svg from a job that is training: `python -m tests.client.picture NAME`."""

import html
import io
import re
import sys

from rich.console import Console
from rich.terminal_theme import MONOKAI

from testbed import REPOSITORY
from xgbctl.cli.live_view import LiveView
from xgbctl.client import Jobs

SHARE_OF_ROUNDS = 0.75
CELL_WIDTH = 12.2


def on_grid(text):
    """Places each character by itself, since fonts differ on the width of Braille."""
    start, x, attributes, content = text.groups()
    y = re.search(r'y="[\d.]+"', attributes)[0]
    return "".join(
        f'{start} x="{float(x) + column * CELL_WIDTH:.1f}" {y}>{html.escape(character)}</text>'
        for column, character in enumerate(html.unescape(content))
        if not character.isspace()
    )


def draw(name):
    view = LiveView()
    for snapshot in Jobs().follow(name):
        view.see(snapshot)
        now = snapshot.job.progress
        if now.rounds and (now.round or 0) >= SHARE_OF_ROUNDS * now.rounds:
            break
    console = Console(file=io.StringIO(), width=80, record=True, force_terminal=True)
    console.print(view)
    picture = console.export_svg(title=f"xgbctl wait {name}", theme=MONOKAI)
    # The reader's own font will do, and nothing is fetched.
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = re.sub(
        r'(<text class="[^"]*-r\d+") x="([\d.]+)"([^>]*)>(.*?)</text>', on_grid, picture
    )
    return picture.replace("Fira Code, monospace", "Menlo, Consolas, DejaVu Sans Mono, monospace")


if __name__ == "__main__":
    (REPOSITORY / "docs/live-view.svg").write_text(draw(sys.argv[1]))
