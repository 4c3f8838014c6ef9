"""The geometry of a chart. It turns data into SVG coordinates; templates/parts.html draws them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self

import msgspec

WIDTH, HEIGHT = 520, 230
LEFT, RIGHT, TOP, BOTTOM = 50, WIDTH - 18, 20, HEIGHT - 40


class Axis(msgspec.Struct, frozen=True):
    title: str
    low: float
    high: float
    ticks: Mapping[float, str]
    scale: Callable[[float], float] = float

    @classmethod
    def linear(cls, title: str, low: float, high: float) -> Self:
        """Reaches from one round number to another."""
        rough = max((high - low) / 7, 1)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        ticks = [step * number for number in range(first, max(math.ceil(high / step), first + 1) + 1)]
        return cls(title, ticks[0], ticks[-1], {tick: f"{tick:,}" for tick in ticks})

    @classmethod
    def counts(cls, title: str, highest: int) -> Self:
        """Logarithmic, so that a single message shows beside thousands."""
        ticks = [10**power for power in range(len(str(max(highest, 1))) + 1)]
        return cls(title, 0, ticks[-1], {tick: f"{tick:,}" for tick in ticks}, math.log1p)

    @classmethod
    def per_cent(cls, title: str) -> Self:
        """Logarithmic. Anything below a hundredth of a per cent lies on the edge."""
        return cls(title, 0.01, 100, {0.01: "≤0.01%", 0.1: "0.1%", 1: "1%", 10: "10%", 100: "100%"}, math.log)

    def share(self, value: float) -> float:
        low, high, at = map(self.scale, (self.low, self.high, min(max(value, self.low), self.high)))
        return (at - low) / (high - low)


class Chart:
    """A `kind` is a class in the style sheet, and so a colour."""

    frame = WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM

    def __init__(self, across: Axis, up: Axis, legend: Mapping[str, str]) -> None:
        self.across, self.up, self.legend = across, up, legend
        self.bars: list[tuple[str, list[float], str]] = []
        self.lines: list[tuple[str, str]] = []
        self.rules: list[tuple[float, str]] = []
        self.dots: list[tuple[float, float]] = []

    def x(self, value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * self.across.share(value), 2)

    def y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * self.up.share(value), 2)

    def stack(self, start: float, end: float, counts: Mapping[str, int], title: str) -> None:
        """A bar of each kind, one on top of the other."""
        left, width, below = self.x(start), self.x(end) - self.x(start), 0
        for kind, count in counts.items():
            if count:
                top, bottom = self.y(below + count), self.y(below)
                box = [round(each, 2) for each in (left + 0.1 * width, top, 0.8 * width, bottom - top)]
                self.bars.append((kind, box, f"{title}: {count:,} {self.legend[kind]}"))
                below += count

    def line(self, kind: str, points: Iterable[tuple[float, float]]) -> None:
        places = dict.fromkeys(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in points)
        self.lines.append((kind, " ".join(places)))


def histogram(bands: Sequence[tuple[float, str, int]], step: float, rules: Mapping[float, str]) -> Chart:
    """Scores against the thresholds. A band is its lower edge, its kind and its count."""
    edges = [*rules, *(edge for edge, _, _ in bands)]
    kinds = {kind for _, kind, _ in bands}
    chart = Chart(
        Axis.linear("score", min(edges) - step, max(edges) + step),
        Axis.counts("messages", max((count for _, _, count in bands), default=0)),
        {kind: kind for kind in ("ham", "unsure", "spam", "reject") if kind in kinds},
    )
    # Where two kinds share a band, the shorter bar is drawn in front.
    for edge, kind, count in sorted(bands, key=lambda band: -band[2]):
        chart.stack(edge, edge + step, {kind: count}, f"{edge:g} to {edge + step:g}")
    chart.rules = [(chart.x(score), name) for score, name in rules.items()]
    return chart
