"""The look that all plots share, users' text made safe to draw, and figures as bytes."""

import io
import textwrap
import unicodedata
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from matplotlib import dates, font_manager, rcsetup, style, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from service.errors import Invalid
from service.features.schema import Feature
from service.numerics.arrays import Array
from service.plots.catalog import ImageFormat
from service.plots.numerals import tick_numerals

INK, GREY, RULE = "#1f2933", "#5f6b7a", "#e4e8ec"
# These stay apart under the common kinds of colour blindness.
PALETTE = BLUE, ORANGE, *_ = "#2563a8", "#d1620a", "#1a8f6e", "#b0559a", "#56a8dc", "#a88a00"
ROW_MARK = "rows-"
"""Begins the id of whatever shows single rows, for privacy.py to find."""

# Small, so that the text can still be read when a phone scales the picture down.
_WIDTH, _HEIGHT = 5.2, 3.8
_NOTE_COLUMNS, _TICK_COLUMNS = 72, 48
# DejaVu comes with matplotlib. The others, where installed, add Chinese, Japanese and Korean to a PNG.
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Hiragino Sans", "Microsoft YaHei")
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # Matplotlib's calendar has the years 1 to 9999.


class SeriesLine(Line2D):
    """A line through a series' rows in time, which knows the steps in its cycle."""

    def __init__(self, times: Array, values: Array, season: int, colour: str, name: str) -> None:
        super().__init__(times, values, color=colour, lw=1, label=name, gid=ROW_MARK + name)
        self.season = season


def render(draw: Callable[[], Figure], image_format: ImageFormat) -> bytes:
    with style.context(["default", _style()]), warnings.catch_warnings(), np.errstate(over="raise"):
        # A warning about a missing glyph would put users' text in the log.
        warnings.simplefilter("ignore", UserWarning)
        try:
            return _save(draw(), image_format)
        except (FloatingPointError, OverflowError):
            raise too_large_to_draw() from None


def too_large_to_draw() -> Invalid:
    return Invalid("out_of_range", "The values are so large that drawing them overflows. Change their units.")


def new_figure(title: str, *notes: str, height: float = _HEIGHT) -> Figure:
    figure = Figure((_WIDTH, height), layout="constrained")
    figure.suptitle(title, x=0.015, ha="left", size=11, weight="bold")
    for note in filter(None, notes):
        add_note(figure, note)
    return figure


def add_note(figure: Figure, note: str) -> None:
    lines = [*figure.get_supxlabel().splitlines(), *textwrap.wrap(note, _NOTE_COLUMNS)]
    figure.supxlabel("\n".join(lines), x=0.015, ha="left", size=8.5, color=GREY)


def label(text: str, width: int = 32) -> str:
    """A user's text on one line, without the characters that XML forbids, and at most `width` letters wide."""
    text = " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text).split())
    widths = [2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text]
    if sum(widths) <= width:
        return text
    # Both ends are kept, as terms of one category differ only at the end.
    half = max(int((width - 1) / 2 * len(text) / sum(widths)), 1)
    return f"{text[:half]}…{text[-half:]}"


def dots(axes: Axes, x: Array, y: Array, colour: str, crowd: int, name: str | None = None) -> None:
    """A dot for each row. The more there are in all (`crowd`), the smaller and fainter."""
    size, alpha = (5.5, 0.8) if crowd <= 60 else (4, 0.55) if crowd <= 600 else (2.8, 0.4)
    axes.plot(x, y, "o", ms=size, mew=0, alpha=alpha, color=colour, label=name, gid=ROW_MARK + colour.lstrip("#"))


def legend(axes: Axes, **options: Any) -> None:
    """Above the axes, where it hides nothing."""
    if options or axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, **options)


def show_as(axis: Axis, feature: Feature) -> None:
    """Ticks in the feature's own terms. Call it once the data are drawn."""
    if feature.type == "datetime":
        low, high = axis.get_view_interval()
        axis.set_view_interval(max(low, _FIRST_DAY), min(high, _LAST_DAY), ignore=True)
        zone = feature.clock.tzinfo if feature.clock else None
        locator = dates.AutoDateLocator(zone, minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]


def plain_logarithms(axis: Axis) -> None:
    """The stock labels of a logarithmic axis are mathtext, which is off."""
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())
    if isinstance(locator := axis.get_major_locator(), ticker.LogLocator):
        locator.set_params(numticks=6)


class _WholeValues(ticker.Formatter):
    """Each tick says its value. The stock labels leave a factor or an offset in a corner, under the legend."""

    def format_ticks(self, values: list[float]) -> list[str]:
        return tick_numerals(values)

    def __call__(self, x: float, pos: int | None = None) -> str:
        return tick_numerals([x])[0]


def _label_whole_values(axis: Axis) -> None:
    axis.set_major_formatter(_WholeValues())
    locator, ticks = axis.get_major_locator(), axis.get_majorticklocs().tolist()
    fitting = _TICK_COLUMNS // (max(map(len, tick_numerals(ticks)), default=0) + 2)
    if axis.axis_name == "x" and isinstance(locator, ticker.MaxNLocator) and len(ticks) - 2 > fitting:  # type: ignore[attr-defined]
        locator.set_params(nbins=max(fitting - 1, 1))


def _save(figure: Figure, image_format: ImageFormat) -> bytes:
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), ticker.ScalarFormatter):
            _label_whole_values(axis)
    # Left to `savefig`, the layout would cost a second drawing.
    layout = figure.get_layout_engine()
    assert layout
    layout.execute(figure)
    figure.set_layout_engine(None)
    image = io.BytesIO()
    metadata = {"Title": figure.get_suptitle()} | ({"Date": None} if image_format == "svg" else {})
    figure.savefig(image, format=image_format, dpi=200, metadata=metadata)
    return image.getvalue()


@cache
def _style() -> dict[str, Any]:
    installed = set(font_manager.get_font_names())
    return {
        "text.parse_math": False,  # A `$` in a name is a dollar.
        "svg.fonttype": "none",  # Text stays text, and the viewer's fonts supply every script.
        "svg.hashsalt": "fitline",
        "font.family": [*(font for font in _FONTS if font in installed), "sans-serif"],
        "font.sans-serif": ["DejaVu Sans", "Verdana"],
        "font.size": 9.5,
        "text.color": INK,
        "axes.labelcolor": INK,
        "axes.labelsize": 10,
        "axes.edgecolor": "#aab3bd",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.prop_cycle": rcsetup.cycler(color=PALETTE),
        "grid.color": RULE,
        "xtick.color": GREY,
        "ytick.color": GREY,
        "xtick.major.size": 0,
        "ytick.major.size": 0,
        "lines.linewidth": 1.8,
        "legend.frameon": False,
        "legend.fontsize": 9,
        "legend.borderaxespad": 0.2,
        "legend.borderpad": 0,
        "legend.columnspacing": 1.2,
        "legend.handlelength": 1.3,
        "legend.handletextpad": 0.5,
        "figure.constrained_layout.w_pad": 0.08,
        "figure.constrained_layout.h_pad": 0.06,
    }
