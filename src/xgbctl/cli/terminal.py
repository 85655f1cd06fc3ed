"""Plain output. Text from jobs and logs passes through `printable` before a terminal sees it."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Sequence

_COLOURS = {"bold": 1, "dim": 2} | {
    name: 31 + index
    for index, name in enumerate(("red", "green", "yellow", "blue", "magenta", "cyan"))
}
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_GUTTER = 3
_LEAST_WIDTH = 30


def printable(text: str) -> str:
    """One line, with each control or invisible character written out as its escape."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> list[str]:
    return [printable(line.expandtabs()) for line in text.split("\n")]


def tamed(log_line: str) -> str:
    """Like `printable`, but tabs stay, and colours are dropped since so many programs use them."""
    return "\t".join(map(printable, _COLOUR_CODE.sub("", log_line).split("\t")))


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def wrapped(line: str, indent: int) -> list[str]:
    """Wraps a line to the terminal's width less `indent`. A path or a flag is never split."""
    if not is_terminal():
        return [line]
    width = max(shutil.get_terminal_size().columns - indent, _LEAST_WIDTH)
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False) or [""]


def clipped(line: str) -> str:
    """Cut to a terminal's width. A pipe gets all of it."""
    width = shutil.get_terminal_size().columns
    return f"{line[: width - 3]}..." if is_terminal() and len(line) > width else line


def paint(text: str, colour: str | None) -> str:
    if colour and text and is_terminal() and not os.environ.get("NO_COLOR"):
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m"
    return text


def show(*lines: str) -> None:
    """Prints and flushes. A character that the locale lacks is written as an escape."""
    text = "".join(f"{line}\n" for line in lines)
    sys.stdout.write(
        text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
    )
    sys.stdout.flush()


def complain(message: str) -> None:
    print(*printable_lines(message), sep="\n", file=sys.stderr)


class TextTable:
    """A table in kubectl's layout. Columns never narrow, so rows that are printed later line up."""

    def __init__(self, *headings: str, colours: dict[str, str] | None = None) -> None:
        """`colours` is for the cells under STATE, by their first word."""
        self._unshown = [list(headings)]
        self._widths = [0] * len(headings)
        self._colours = colours or {}
        self._coloured = headings.index("STATE") if "STATE" in headings else None

    def lines(self, rows: Sequence[Sequence[object]]) -> list[str]:
        """Formats the rows. The first call also returns the headings."""
        cells = [*self._unshown, *([printable(str(cell)) for cell in row] for row in rows)]
        self._unshown = []
        for row in cells:
            self._widths = [max(w, len(cell)) for w, cell in zip(self._widths, row, strict=True)]
        return [self._line(row) for row in cells]

    def _line(self, row: list[str]) -> str:
        line = ""
        for column, (cell, width) in enumerate(zip(row, self._widths, strict=True)):
            colour = self._colours.get(cell.split(" ")[0]) if column == self._coloured else None
            line += paint(cell, colour) + " " * (width - len(cell) + _GUTTER)
        return line.rstrip()
