"""report.html: one page with no scripts, which loads nothing."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

from xgbctl.model.metrics import Metrics

_MOST_FEATURES = 30
_MOST_POINTS = 1000
_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _MARGIN = 720, 280, 70, 30, 16

_STYLE = """
:root { color-scheme: light dark; --train: #8a94a0; --valid: #1f77d0 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .2rem .6rem .2rem 0; overflow-wrap: anywhere }
th { font-weight: 500; width: 40% }
tr { border-bottom: 1px solid #8883 }
svg { width: 100% }
svg text { font-size: 12px; fill: currentColor }
line { stroke: #8884 }
polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round }
.train { color: var(--train) } .valid { color: var(--valid) }
.kept { stroke: currentColor; stroke-dasharray: 4 }
.bar { display: inline-block; height: .7em; margin-right: .5em; background: var(--valid) }
"""


def render(metrics: Metrics) -> str:
    title = escape(f"Model of {metrics.label}")
    summary = {
        "data": metrics.data,
        "objective": metrics.objective,
        "classes": ", ".join(map(str, metrics.classes or [])) or "none",
        "rounds": f"{metrics.rounds} kept of {metrics.rounds_trained}",
        **{f"{name} rows": f"{count:,}" for name, count in metrics.rows.items()},
        **{
            f"{name} {metric}": "undefined" if score is None else f"{score:.6g}"
            for name, scores in metrics.final.items()
            for metric, score in scores.items()
        },
        "ranks": str(len(metrics.rows_per_rank)),
        "time": f"{metrics.seconds:.1f} s",
    }
    names = dict.fromkeys(metric for scores in metrics.history.values() for metric in scores)
    curves = (
        f"<h3>{escape(metric)}</h3>"
        + _chart({name: scores[metric] for name, scores in metrics.history.items()}, metrics.rounds)
        for metric in names
    )
    parameters = {name: json.dumps(value) for name, value in metrics.parameters.items()}
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>{_text_table(summary)}"
        f"<h2>Learning curves</h2>{''.join(curves)}"
        f"<h2>Feature importance</h2>{_importance(metrics.importance)}"
        f"<h2>Parameters</h2>{_text_table(parameters)}</html>\n"
    )


def _chart(curves: Mapping[str, Sequence[float]], kept: int) -> str:
    finite = [score for scores in curves.values() for score in scores if math.isfinite(score)]
    if not finite:
        return "<p>Undefined on this data.</p>"
    low, span = min(finite), max(finite) - min(finite) or 1
    rounds = max(map(len, curves.values()))
    right, bottom = _WIDTH - _MARGIN, _HEIGHT - _BOTTOM

    def x(round: float) -> str:
        return f"{np.interp(round, [1, max(rounds, 2)], [_LEFT, right]):.1f}"

    def y(score: float) -> str:
        return f"{bottom - (score - low) / span * (bottom - _MARGIN):.1f}"

    parts = []
    for tick in np.linspace(low, low + span, 5):
        parts.append(f'<line x1="{_LEFT}" x2="{right}" y1="{y(tick)}" y2="{y(tick)}"/>')
        parts.append(
            f'<text x="{_LEFT - 8}" y="{y(tick)}" dy="4" text-anchor="end">{tick:.4g}</text>'
        )
    parts += (
        f'<text x="{x(round)}" y="{_HEIGHT - 8}" text-anchor="middle">{round}</text>'
        for round in _spaced(rounds, 6)
    )
    if kept < rounds:
        parts.append(f'<line class="kept" x1="{x(kept)}" x2="{x(kept)}" y1="0" y2="{bottom}"/>')
    for name, scores in curves.items():
        shown = [
            round for round in _spaced(rounds, _MOST_POINTS) if math.isfinite(scores[round - 1])
        ]
        # The first point twice, so that a single round still leaves a dot.
        points = " ".join(f"{x(round)},{y(scores[round - 1])}" for round in shown[:1] + shown)
        parts.append(f'<polyline class="{name}" points="{points}"/>')
    legend = " ".join(f'<b class="{name}">&#9472; {name}</b>' for name in curves)
    cut = f", and the best round, {kept}, dashed" if kept < rounds else ""
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="score by round">'
        f"{''.join(parts)}</svg><p>{legend} by round{cut}</p>"
    )


def _spaced(last: int, count: int) -> list[int]:
    return sorted({round(point) for point in np.linspace(1, last, count)})


def _importance(importance: Mapping[str, Mapping[str, float]]) -> str:
    measure = "total_gain" if "total_gain" in importance else "weight"
    scores = sorted(importance[measure].items(), key=lambda item: -abs(item[1]))
    total = sum(abs(score) for _, score in scores)
    if not total:
        return "<p>The model uses no feature.</p>"
    rows = (
        (
            name,
            f'<span class="bar" style="width: {80 * abs(score / scores[0][1]):.1f}%"></span>'
            f"{abs(score) / total:.1%}",
        )
        for name, score in scores[:_MOST_FEATURES]
    )
    shown = f"{min(len(scores), _MOST_FEATURES)} of {len(scores)} features"
    return f"<p>Share of the {measure.replace('_', ' ')}, for {shown}.</p>{_table(rows)}"


def _text_table(rows: Mapping[str, str]) -> str:
    return _table((name, escape(value)) for name, value in rows.items())


def _table(rows: Iterable[tuple[str, str]]) -> str:
    """Each row is a name, which is text, and a cell, which is HTML."""
    cells = (f"<tr><th>{escape(name)}</th><td>{cell}</td></tr>" for name, cell in rows)
    return f"<table>{''.join(cells)}</table>"
