"""The chart of the manual: a panel of bars for each main workload, each on its own scale."""
from html import escape

from .results import Record
from .tables import number

PANELS = ["window", "threads", "hand-over", "batch", "churn", "lookup"]
COLUMNS = 2
PANEL_WIDTH, LABEL_WIDTH, LONGEST_BAR = 440, 135, 230
LINE, MARGIN = 20, 16
HAFT_COLOUR, PEER_COLOUR = "#1a6fb5", "#b4bcc4"


def panel(row: Record) -> list[str]:
    scale = LONGEST_BAR / max(figure["high"] for figure in row["peers"].values())
    shapes = [f'<text y="{LINE / 2}" font-weight="bold">{escape(row["title"])}</text>']
    ranked = sorted(row["peers"].items(), key=lambda peer: float(peer[1]["median"]))
    for place, (name, figure) in enumerate(ranked, 1):
        low, median, high = (figure[key] * scale for key in ("low", "median", "high"))
        colour = HAFT_COLOUR if name == row["subject"] else PEER_COLOUR
        shapes.append(
            f'<g transform="translate({LABEL_WIDTH} {place * LINE + LINE / 2})">'
            f'<text x="-8" text-anchor="end">{escape(name)}</text>'
            f'<rect y="-11" width="{median:.1f}" height="14" fill="{colour}"/>'
            f'<path d="M{low:.1f} -4H{high:.1f}" stroke="#222"/>'
            f'<text x="{high + 6:.1f}">{number(figure["median"])}</text></g>')
    return shapes


def chart(results: Record) -> str:
    rows = [row for row in results["rows"] if row["name"] in PANELS]
    shapes = [f'<text x="{MARGIN}" y="{MARGIN + 8}">Nanoseconds for each operation; shorter is '
              'better. Bars are medians, and lines span the quartiles.</text>']
    top = MARGIN + 2 * LINE
    for first in range(0, len(rows), COLUMNS):
        band = rows[first:first + COLUMNS]
        for column, row in enumerate(band):
            shapes += [f'<g transform="translate({MARGIN + column * PANEL_WIDTH} {top})">',
                       *panel(row), "</g>"]
        top += LINE * (max(len(row["peers"]) for row in band) + 2)
    width = COLUMNS * PANEL_WIDTH + MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" '
        f'viewBox="0 0 {width} {top}" font-family="sans-serif" font-size="12" fill="#222">',
        "<title>haft beside its peers</title>",
        f'<rect width="{width}" height="{top}" fill="#fff"/>', *shapes, "</svg>", ""])
