"""Charts as geometry. `templates/charts.html` draws them as SVG, in the page's colours."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Literal, NamedTuple

from patchjudge.report.formatting import shorten
from patchjudge.report.statistics import Range

Colour = Literal["blue", "green", "amber", "red", "grey"]
_Box = tuple[float, float, float, float]

_CHARACTER = 7.0
"""The width of a label's average character, in the chart's units."""
_LONGEST_LABEL = 24
_MARGIN = 0.04
_LINE_HEIGHT = 12
_DISTANCES = (7, 15, 25, 37, 51, 67, 85)
"""How far from its point a label may stand. From the second on, a line joins them."""
_DIRECTIONS = tuple(math.radians(degrees) for degrees in (-45, -135, 45, 135, 0, 180, -90, 90, -20, -160, 20, 160))


class Axis(NamedTuple):
    """An axis with its range and the format of its ticks."""

    title: str
    low: float = 0.0
    high: float = 1.0
    format: str = "{:g}"

    @classmethod
    def around(cls, title: str, values: Sequence[float], format: str = "{:g}") -> "Axis":
        """From the round number below the values to the one above them."""
        low, high = min(values), max(values)
        step = _step(high - low or 1)
        return cls(title, math.floor(low / step) * step, (math.floor(high / step) + 1) * step, format)

    @classmethod
    def of_shares(cls, title: str, values: Sequence[float]) -> "Axis":
        """The part of 0% to 100% that holds the values, with some room."""
        axis = cls.around(title, [max(min(values) - _MARGIN, 0), max(values) + _MARGIN], "{:.0%}")
        return axis._replace(high=min(axis.high, 1))

    @property
    def ticks(self) -> list[float]:
        step = _step(self.high - self.low)
        return [n * step for n in range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)]

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


class Point(NamedTuple):
    """A data point, with optional error bars."""

    x: float
    y: float
    label: str = ""
    tooltip: str = ""
    x_interval: Range | None = None
    y_interval: Range | None = None
    spread: tuple[Range, Range] | None = None
    """The bounds of x and of y, if it is known only to lie within them."""
    agent: str = ""
    """The agent whose view it links to."""

    @property
    def xs(self) -> list[float]:
        """Every x at which something is drawn."""
        return [self.x, *(self.x_interval or ()), *(self.spread[0] if self.spread else ())]

    @property
    def ys(self) -> list[float]:
        return [self.y, *(self.y_interval or ()), *(self.spread[1] if self.spread else ())]


class Label(NamedTuple):
    """A point's label, in the chart's units."""

    x: float
    y: float
    text: str
    leader: _Box | None
    """The ends of a line from the point, if the label stands away from it."""


class Series(NamedTuple):
    """Points that are drawn in one colour."""

    name: str
    """For the legend, which leaves out a series with no name."""
    points: Sequence[Point]
    colour: Colour = "blue"
    line: bool = False
    dots: bool = True


class Bar(NamedTuple):
    """One rectangle of a histogram, in the chart's units."""

    x: float
    y: float
    width: float
    height: float
    colour: Colour
    tooltip: str


@dataclass(frozen=True)
class Plot:
    """Lines and dots: a scatter plot, a ROC curve or a calibration curve."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series] = ()
    caption: str = ""
    diagonal: str | None = None
    """Draw y = x, under this name."""
    height: int = 400

    width: ClassVar[int] = 440
    left: ClassVar[int] = 54
    right: ClassVar[int] = 420
    top: ClassVar[int] = 12

    @property
    def bottom(self) -> int:
        return self.height - 44

    @property
    def legend(self) -> list[tuple[str, Colour]]:
        return [(series.name, series.colour) for series in self.series if series.name]

    def x_position(self, value: float) -> float:
        return round(self.left + self.x.share(value) * (self.right - self.left), 1)

    def y_position(self, value: float) -> float:
        return round(self.bottom - self.y.share(value) * (self.bottom - self.top), 1)

    def bars(self) -> Iterator[Bar]:
        return iter(())

    def diagonal_ends(self) -> _Box | None:
        """Where y = x enters and leaves the plot, if it is asked for and does."""
        low, high = max(self.x.low, self.y.low), min(self.x.high, self.y.high)
        if self.diagonal is None or low >= high:
            return None
        return self.x_position(low), self.y_position(low), self.x_position(high), self.y_position(high)

    def mark(self, point: Point) -> _Box:
        """The box around a point's dot, or around all of its spread."""
        (left, right), (bottom, top) = point.spread or ((point.x, point.x), (point.y, point.y))
        x, y = self.x_position, self.y_position
        return x(left) - 4.5, y(top) - 4.5, x(right) + 4.5, y(bottom) + 4.5

    def labels(self) -> Iterator[Label]:
        """Each label at the nearest free place around its point. Points at one place share a label."""
        places: dict[tuple[float, float], list[str]] = {}
        for point in (point for series in self.series for point in series.points if point.label):
            places.setdefault((self.x_position(point.x), self.y_position(point.y)), []).append(point.label)
        taken: list[_Box] = [(x - 4, y - 4, x + 4, y + 4) for x, y in places]
        for (x, y), names in places.items():
            text = shorten(", ".join(names), _LONGEST_LABEL * min(len(names), 2))
            for box, leader in _places_around(x, y, len(text) * _CHARACTER + 2):
                inside = self.left <= box[0] and box[2] <= self.width and box[1] >= 0 and box[3] <= self.bottom
                if inside and not any(_overlap(box, other) for other in taken):
                    taken.append(box)
                    yield Label(round(box[0] + 1, 1), round(box[3] - 2, 1), text, leader)
                    break


@dataclass(frozen=True)
class Histogram(Plot):
    """A plot of stacked bars."""

    stacks: Sequence[tuple[str, Colour, Sequence[int]]] = ()

    @classmethod
    def of(
        cls,
        title: str,
        x: Axis,
        groups: Mapping[tuple[str, Colour], Sequence[float]],
        caption: str = "",
        bins: int = 20,
    ) -> "Histogram":
        """Stack the groups' values, each under its name and colour."""
        stacks = []
        for (name, colour), values in groups.items():
            counts = [0] * bins
            for value in values:
                counts[min(max(int(x.share(value) * bins + 1e-9), 0), bins - 1)] += 1
            stacks += [(name, colour, counts)] if values else []
        tallest = max(map(sum, zip(*(counts for *_, counts in stacks), strict=True)), default=0)
        step = _step(max(tallest, 5))
        y = Axis("Attempts", 0, max(math.ceil(tallest / step) * step, 5), "{:,.0f}")
        return cls(title, x, y, caption=caption, height=320, stacks=stacks)

    @property
    def legend(self) -> list[tuple[str, Colour]]:
        return [(f"{name} ({sum(counts):,})", colour) for name, colour, counts in self.stacks]

    def bars(self) -> Iterator[Bar]:
        for index, column in enumerate(zip(*(counts for *_, counts in self.stacks), strict=True)):
            size = (self.x.high - self.x.low) / len(self.stacks[0][2])
            start, below = self.x.low + index * size, 0
            for (name, colour, _), count in zip(self.stacks, column, strict=True):
                if count:
                    left, top = self.x_position(start), self.y_position(below + count)
                    width, height = self.x_position(start + size) - left - 2, self.y_position(below) - top
                    tooltip = f"{name}, {start:g} to {start + size:g}: {count:,}"
                    yield Bar(left + 1, top, round(width, 1), round(height, 1), colour, tooltip)
                below += count


def _step(length: float) -> float:
    """A round step that cuts `length` into three to six parts."""
    power = 10.0 ** math.floor(math.log10(length / 6))
    return next(power * factor for factor in (1, 2, 5, 10) if length / (power * factor) <= 6)


def _places_around(x: float, y: float, width: float) -> Iterator[tuple[_Box, _Box | None]]:
    """The boxes that a label could have, the nearest first, each with the line that would lead to it."""
    for distance, angle in product(_DISTANCES, _DIRECTIONS):
        across, down = math.cos(angle), math.sin(angle)
        end_x, end_y = round(x + distance * across, 1), round(y + distance * down, 1)
        left = end_x - width * (1 - round(1.4 * across)) / 2
        top = end_y - _LINE_HEIGHT * (1 - round(1.4 * down)) / 2
        leader = (x, y, end_x, end_y) if distance > _DISTANCES[0] else None
        yield (left, top, left + width, top + _LINE_HEIGHT), leader


def _overlap(first: _Box, second: _Box) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]
