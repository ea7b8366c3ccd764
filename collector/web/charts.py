"""The geometry of a pass rate over time, as SVG paths in a box of 100 by 100."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from collector.web.rates import Tally
from evaluators.statistics import wilson_interval


class Chart(NamedTuple):
    line: str
    # The 95% interval.
    band: str


def floor_of(series: Iterable[Sequence[Tally]]) -> float:
    """The bottom of a scale that all these series share."""
    lowest = min(
        (passed / (passed + failed) for points in series for passed, failed in points if passed + failed), default=1
    )
    return next(floor for floor in (0.8, 0.5, 0) if floor <= lowest)


def chart(points: Sequence[Tally], floor: float) -> Chart:
    """Steps, because each rate holds for a stretch of time. A stretch without verdicts is a gap."""

    def y(rate: float) -> str:
        return f"{100 * (1 - max(rate, floor)) / (1 - floor):.1f}"

    width = 100 / max(1, len(points))
    line, band = [], []
    for filled, run in groupby(enumerate(points), key=lambda point: sum(point[1]) > 0):
        if not filled:
            continue
        middle, top, bottom = [], [], []
        for at, (passed, failed) in run:
            low, high = wilson_interval(round(passed), round(passed) + round(failed))
            left, right = f"{at * width:.1f}", f"{(at + 1) * width:.1f}"
            middle.append(f"{left} {y(passed / (passed + failed))}H{right}")
            top.append(f"{left} {y(high)}H{right}")
            bottom.append(f"{right} {y(low)}H{left}")
        line.append("M" + "L".join(middle))
        band.append("M" + "L".join(top + bottom[::-1]) + "Z")
    return Chart("".join(line), "".join(band))
