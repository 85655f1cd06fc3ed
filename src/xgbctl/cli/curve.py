"""A line chart in Braille characters, each of which is a grid of two by four dots."""

import bisect
from collections.abc import Mapping

_BLANK = 0x2800
# Each dot's bit, by row and column.
_BITS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


def plot(points: Mapping[int, float], last_x: int, width: int, height: int) -> list[str]:
    """The points joined by straight lines. x runs from 0 to `last_x`, and y over its own range."""
    low, high = min(points.values()), max(points.values())
    across, down = 2 * width - 1, 4 * height - 1
    # Of the points that share a column of dots, the latest stays.
    dots = {
        round(across * min(x / last_x, 1)): down * _share(high, y, low)
        for x, y in sorted(points.items())
    }
    columns = list(dots)
    cells = [[_BLANK] * width for _ in range(height)]
    before = round(dots[columns[0]])
    for column in range(columns[0], columns[-1] + 1):
        index = bisect.bisect_left(columns, column)
        left, right = columns[max(index - 1, 0)], columns[index]
        row = round(dots[left] + (dots[right] - dots[left]) * _share(left, column, right))
        # A steep stretch is filled in, so that the line has no gaps.
        for dot in {row, *range(min(before, row) + 1, max(before, row))}:
            cells[dot // 4][column // 2] |= _BITS[dot % 4][column % 2]
        before = row
    # Some fonts draw the blank cell as eight rings.
    return ["".join(map(chr, line)).replace(chr(_BLANK), " ") for line in cells]


def _share(start: float, value: float, end: float) -> float:
    # Halve both first, because the difference of two huge floats can overflow.
    whole = end / 2 - start / 2
    return (value / 2 - start / 2) / whole if whole else 0.5
