"""Draws every contender in four rows, as an SVG of bars."""

from xml.sax.saxutils import escape

from bench.compare.report import label, number
from bench.compare.results import RATE
from bench.compare.rows import AS_JSON, OURS

PANELS = (("superpoint", "resnet18-servers"), ("superpoint-8", "small-cnn"))
PANEL, LABEL, BAR, LINE = 440, 165, 205, 19  # pixels
COLOURS = {True: "#0b6bcb", False: "#aab2bd"}


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}"{style and " " + style}>{escape(words)}</text>'


def ranked(measure):
    shown = [(name, figure) for name, figure in measure.figures.items() if name != AS_JSON]
    return sorted(shown, key=lambda pair: pair[1].value, reverse=measure.unit == RATE)


def panel(measure, left, top):
    meaning = "results a second" if measure.unit == RATE else "milliseconds for one client"
    yield text(left + 10, top, f"{measure.work}: {meaning}", 'font-weight="bold"')
    scale = BAR / max(max(figure.turns) for _, figure in ranked(measure))
    for line, (name, figure) in enumerate(ranked(measure), 1):
        x, y = left + LABEL, top + line * LINE + 2
        low, high = (x + scale * pick(figure.turns) for pick in (min, max))
        yield text(x - 6, y, label(name), 'text-anchor="end"')
        size = f'width="{scale * figure.value:.1f}" height="13"'
        yield f'<rect x="{x}" y="{y - 11}" {size} fill="{COLOURS[name == OURS]}"/>'
        yield f'<path d="M{low:.1f} {y - 4.5}H{high:.1f}" stroke="#222"/>'
        yield text(high + 5, y, number(figure.value))


def draw(rows):
    measures, shapes, top = {row.name: row.measures[0] for row in rows}, [], 22
    for names in PANELS:
        present = [measures[name] for name in names if name in measures]
        for column, measure in enumerate(present):
            shapes += panel(measure, column * PANEL, top)
        top += max((len(ranked(measure)) + 2 for measure in present), default=0) * LINE
    size = f'width="{2 * PANEL}" height="{top - LINE}"'
    style = 'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#222"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
