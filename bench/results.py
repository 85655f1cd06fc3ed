"""Runs in alternation, and tables of their medians and ranges beside the targets."""

import statistics
import sys
from collections import defaultdict

OURS = "xgbctl"


class Results:
    """Figures by row and contender. A row's name ends with its unit."""

    def __init__(self):
        self._figures = defaultdict(lambda: defaultdict(list))
        self._verdicts = {}

    def alternate(self, title, contenders, runs, measure):
        """Every other round is in reverse, so that a drift of the machine favours nobody."""
        for run in range(runs):
            for contender in contenders[:: -1 if run % 2 else 1]:
                self.add(title, contender.name, measure(contender))

    def add(self, title, name, figures):
        shown = ", ".join(f"{what} {_number(value)}" for what, value in figures.items())
        print(f"{title}, {name}: {shown}", file=sys.stderr, flush=True)
        for what, value in figures.items():
            self._figures[f"{title}: {what}"][name].append(value)

    def median(self, row, name=OURS):
        values = self._figures.get(row, {}).get(name)
        return statistics.median(values) if values else None

    def at_most(self, row, limit):
        self._judge(row, f"at most {_number(limit)}", self.median(row) <= limit)

    def ahead(self, row, factor, *peers, above=0):
        """Judge ours against the best of the peers that ran. `above` is the part that all share."""
        ran = {peer: value for peer in peers if (value := self.median(row, peer)) is not None}
        if ran:
            best = min(ran, key=ran.get)
            lead = (ran[best] - above) / (self.median(row) - above)
            where = " above the floor" if above else ""
            self._judge(row, f"{lead:.2f}x {best}{where}, of {factor:.3g}x", lead >= factor)

    def table(self):
        names = list(dict.fromkeys([OURS, *(n for row in self._figures.values() for n in row)]))
        rows = [["", *names, "Target"], ["---"] * (len(names) + 2)]
        for row, figures in self._figures.items():
            cells = [_spread(figures[name]) if name in figures else "" for name in names]
            rows.append([row, *cells, "; ".join(self._verdicts.get(row, []))])
        return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)

    def _judge(self, row, text, met):
        self._verdicts.setdefault(row, []).append(f"{text}: {'met' if met else '**missed**'}")


def spread(seconds):
    return f"{_spread(seconds)} s"


def _spread(values):
    low, middle, high = map(_number, (min(values), statistics.median(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
