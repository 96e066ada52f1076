"""Charts as percentages for the SVG templates in `console/parts`, which scale to any width."""

from collections.abc import Mapping, Sequence
from typing import Any


def bars(values: Sequence[tuple[str, float]], spec: str, *, marked: int | None = 0) -> list[dict[str, Any]]:
    """Horizontal. `spec` formats the values, and `marked` is the row to stress."""
    top = max((value for _, value in values), default=0) or 1
    return [
        {
            "label": label,
            "text": format(value, spec),
            "width": f"{100 * value / top:.1f}",
            "tone": "series-0" if marked in (at, None) else "series-1",
        }
        for at, (label, value) in enumerate(values)
    ]


def columns(labels: Sequence[str], series: Mapping[str, Sequence[float]], spec: str) -> dict[str, Any]:
    """Upright, with the series side by side."""
    top = max((value for values in series.values() for value in values), default=0) or 1
    slot = 100 / max(len(labels), 1)
    width = min(0.76 * slot / len(series), 6)
    marks = [
        {
            "x": f"{slot * (at + 0.5) + width * (number - len(series) / 2):.2f}",
            "y": f"{100 - 100 * value / top:.2f}",
            "height": f"{100 * value / top:.2f}",
            "series": number,
            "title": f"{labels[at]}, {name}: {value:{spec}}",
        }
        for number, (name, values) in enumerate(series.items())
        for at, value in enumerate(values)
    ]
    return {
        "marks": marks,
        "width": f"{width:.2f}",
        "top": format(top, spec),
        "names": list(series),
        "ticks": labels if len(labels) <= 10 else [labels[0], labels[-1]],
        "every_tick": len(labels) <= 10,
        "rows": [[label, *(format(values[at], spec) for values in series.values())] for at, label in enumerate(labels)],
    }


def _scale(values: Sequence[float]) -> tuple[float, float]:
    """The lowest value and the span of an axis that holds these and zero, with a margin."""
    low, high = min(0, *values), max(0, *values)
    margin = (high - low) * 0.06 or 1
    return low - margin, high - low + 2 * margin


def _tone(low: float, high: float) -> str:
    return "gain" if low > 0 else "loss" if high < 0 else "unsure"


def ranges(rows: Sequence[tuple[str, float, float, float]]) -> dict[str, Any]:
    """From (label, value, low, high), on one axis."""
    start, span = _scale([0, *(end for row in rows for end in row[2:])])
    marks = [
        {"label": label, "value": value, "low": low, "high": high, "tone": _tone(low, high)}
        | {name: f"{100 * (x - start) / span:.2f}" for name, x in (("x", value), ("x1", low), ("x2", high))}
        for label, value, low, high in rows
    ]
    return {"marks": marks, "zero": f"{-100 * start / span:.2f}"}


def band(rows: Sequence[tuple[str, float, float, float]]) -> dict[str, Any]:
    """The same, over time. The first intervals are the widest by far, so they may run off the chart."""
    start, span = _scale([end for row in rows[len(rows) // 5 :] for end in row[2:]])

    def points(column: int) -> list[str]:
        values: list[Any] = [row[column] for row in rows]
        return [f"{100 * at / (len(rows) - 1):.2f},{100 - 100 * (y - start) / span:.2f}" for at, y in enumerate(values)]

    return {
        "line": " ".join(points(1)),
        "area": " ".join(points(2) + points(3)[::-1]),
        "zero": f"{100 + 100 * start / span:.2f}",
        "top": start + span,
        "bottom": start,
        "tone": _tone(*rows[-1][2:]),
        "rows": rows,
        "ticks": [rows[0][0], rows[-1][0]],
    }
