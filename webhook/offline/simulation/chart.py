"""The chart: one HTML file with no script, a column for each run and a panel for each queue."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import cycle
from math import ceil
from string import Template

from webhook.offline.simulation.results import (
    HEADERS,
    SAMPLES,
    QueueResult,
    Result,
    headline,
    span,
    summary_rows,
)

_MOST_PANELS = 12
_COLOURS = ("#2f6fc4", "#d9822b", "#2a9d78", "#b5499b", "#7a5cc9", "#b09a1c", "#c0453c", "#3d9fc0")
_TICK_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 2 * 86400)


def chart(name: str, results: Sequence[Result]) -> str:
    busiest = sorted(results[0].queues, key=lambda queue: -queue.gpu_hours)[:_MOST_PANELS]
    shown = {queue.name for queue in busiest}
    page = Template(files(__package__).joinpath("chart.html").read_text(encoding="utf-8"))
    return page.substitute(
        name=escape(name),
        columns="".join(_column(result, shown) for result in results),
        tables="".join(map(_table, results)),
    )


def _column(result: Result, shown: set[str]) -> str:
    coloured = list(zip(result.queues, cycle(_COLOURS)))
    top = max(1, result.gpus, *(max(queue.fair_share) for queue in result.queues))
    stacked, layers = [0.0] * SAMPLES, []
    for queue, colour in coloured:
        stacked = [below + own for below, own in zip(stacked, queue.allocated, strict=True)]
        layers.append(_area(stacked, top, colour, queue.name))
    panels = [
        _panel(
            f"All queues <small>{result.utilisation:.1%} in use</small>", layers[::-1], top, result
        )
    ]
    for queue, colour in coloured:
        if queue.name in shown:
            title = f"{escape(queue.name)} <small>{queue.of_cluster:.1%} of the cluster</small>"
            panels.append(_panel(title, list(_marks(queue, top, colour)), top, result))
    if (hidden := len(coloured) - len(shown)) > 0:
        panels.append(f"<p>{hidden} smaller queues are only in the table.</p>")
    return f"<section><h2>kValue {result.k_value:g}</h2>{''.join(panels)}</section>"


def _marks(queue: QueueResult, top: float, colour: str) -> Iterator[str]:
    yield _area(queue.allocated, top, colour, queue.name)
    if queue.quota and queue.quota <= top:
        yield f'<polyline class="quota" points="{_steps([queue.quota] * SAMPLES, top)}"/>'
    yield f'<polyline class="share" points="{_steps(queue.fair_share, top)}"/>'


def _panel(title: str, marks: Sequence[str], top: float, result: Result) -> str:
    """The plot stretches to its column, and the labels around it keep their size."""
    weeks = ceil(result.seconds / 8 / 604800) * 604800
    every = next((each for each in _TICK_SECONDS if result.seconds / each <= 8), weeks)
    times = "".join(
        f'<text x="{time / result.seconds:.2%}" y="100%" dy="15">{span(time)}</text>'
        for time in range(0, int(result.seconds) + 1, every)
    )
    levels = "".join(
        f'<line x2="100%" y1="{1 - part:.0%}" y2="{1 - part:.0%}"/>'
        f'<text x="-6" y="{1 - part:.0%}" dy="4">{top * part:g}</text>'
        for part in (0, 0.5, 1)
    )
    return (
        f'<figure><figcaption>{title}</figcaption><svg role="img" aria-label="GPUs over time">'
        f'<g class="levels">{levels}</g><g class="times">{times}</g>'
        f'<svg viewBox="0 0 {SAMPLES} 100" preserveAspectRatio="none">{"".join(marks)}</svg>'
        "</svg></figure>"
    )


def _area(values: Sequence[float], top: float, colour: str, name: str) -> str:
    points = f"0,100 {_steps(values, top)} {SAMPLES},100"
    return f'<polygon fill="{colour}" points="{points}"><title>{escape(name)}</title></polygon>'


def _steps(values: Sequence[float], top: float) -> str:
    heights = (round(100 - 100 * value / top, 1) for value in values)
    return " ".join(f"{x},{y:g} {x + 1},{y:g}" for x, y in enumerate(heights))


def _table(result: Result) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    head = row("th", HEADERS)
    body = "".join(row("td", cells) for cells in summary_rows(result))
    return f"<section><h2>{headline(result)}</h2><table>{head}{body}</table></section>"
