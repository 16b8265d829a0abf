"""What `<time-chart>` draws. static/chart.js does the drawing."""

from typing import Literal

import msgspec

# Neighbours differ in hue, and the second eight differ from the first in lightness.
_PALETTE = (
    *("#3b74d9", "#e8862a", "#22a07c", "#7c5cd6", "#c44d9e", "#2bb0cf", "#c9ac1c", "#d6504a"),
    *("#8a5a34", "#9dc0f5", "#4d7a22", "#f5b3cf", "#2a4a8a", "#a5d67a", "#8c2f52", "#c7b3f0"),
)
_GOLDEN_ANGLE = 137.5


class Series(msgspec.Struct, frozen=True):
    name: str
    values: list[float]  # One for each period.
    colour: str = "var(--ink)"
    mark: Literal["fill", "line", "dashed"] = "fill"  # Fills are stacked.


class Chart(msgspec.Struct, frozen=True, kw_only=True):
    title: str
    periods: list[str]  # The name of each, for the tooltip.
    ticks: list[tuple[float, str]]  # Position in periods, and text. Some are dropped to fit.
    series: list[Series]
    top: float = 0  # The least height of the axis, so that charts can share a scale.
    continuous: bool = False  # No gaps between the periods.


def colour(index: int) -> str:
    """No two indexes get the same one."""
    if index < len(_PALETTE):
        return _PALETTE[index]
    return f"hsl({index * _GOLDEN_ANGLE % 359:g} 50% {40 + index % 3 * 14}%)"
