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
