#!/usr/bin/env python3
"""Draw the JSON from benchmark.py as an SVG bar chart: micrort's speed over the fastest peer's, model by model."""

from __future__ import annotations

import argparse
import statistics
from html import escape
from pathlib import Path

from results import Results

Leads = dict[str, float | None]  # by model; None where micrort or every peer failed

# Mid-tones, because the page behind a README's image may be white or nearly black.
INK, AHEAD, BEHIND = "#737d88", "#2f81f7", "#d9730d"
FONT = "-apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"

MARGIN, TOP, ROW, BAR = 8, 52, 16, 10
LONGEST_BAR, VALUE_WIDTH, PANEL_GAP = 210, 40, 20
PANEL = VALUE_WIDTH + LONGEST_BAR + PANEL_GAP
LETTER_WIDTH = 7  # generous, since the reader's font is unknown


def leads_by_threads(results: Results) -> dict[int, Leads]:
    panels: dict[int, Leads] = {}
    for row in sorted(results.rows, key=lambda row: row.threads):
        panels.setdefault(row.threads, {})[row.model] = row.ratio("latency")
    return panels


def text(x: float, y: float, words: str, *, anchor: str = "start", weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}">{escape(words)}</text>'


def draw_panel(left: float, threads: int, leads: list[float | None], unit: float) -> list[str]:
    """Draw the bars, with their values in a column before them, where the line at 1.0 cannot cross those."""
    title = "1 thread" if threads == 1 else f"{threads} threads"
    if known := [lead for lead in leads if lead]:
        title += f": geometric mean {statistics.geometric_mean(known):.2f}"
    shapes = [text(left, TOP - 10, title, weight="bold")]
    origin, bottom = left + VALUE_WIDTH, TOP + ROW * len(leads)
    for i, lead in enumerate(leads):
        y = TOP + ROW * i
        shapes.append(text(left, y + BAR, f"{lead:.2f}" if lead else "n/a"))
        if lead:
            size, colour = f'width="{lead * unit:.1f}" height="{BAR}"', AHEAD if lead >= 1 else BEHIND
            shapes.append(f'<rect x="{origin}" y="{y + 1}" {size} rx="1.5" fill="{colour}"/>')
    parity = origin + unit
    shapes.append(f'<path d="M{parity:.1f} {TOP - 4}V{bottom}" stroke="{INK}" stroke-width="1.5"/>')
    shapes.append(text(parity, bottom + 13, "1.0 = fastest peer", anchor="middle"))
    return shapes


def draw(results: Results) -> str:
    panels = leads_by_threads(results)
    known = [lead for leads in panels.values() for lead in leads.values() if lead]
    if not known:
        raise ValueError("no race has a latency for both micrort and a peer")
    first = next(iter(panels.values()))
    models = sorted(dict.fromkeys(row.model for row in results.rows), key=lambda model: -(first.get(model) or 0))
    unit = LONGEST_BAR / max(1, *known)

    title = "micrort's speed over the fastest peer's" + (f" ({results.machine})" if results.machine else "")
    left = MARGIN + LETTER_WIDTH * max(map(len, models)) + 12
    width = max(left + PANEL * len(panels), MARGIN + LETTER_WIDTH * len(title)) + MARGIN
    height = TOP + ROW * len(models) + 16 + MARGIN

    shapes = [f"<title>{escape(title)}</title>", text(MARGIN, MARGIN + 10, title)]
    shapes += [text(left - 12, TOP + ROW * i + BAR, model, anchor="end") for i, model in enumerate(models)]
    for i, (threads, leads) in enumerate(panels.items()):
        shapes += draw_panel(left + PANEL * i, threads, [leads.get(model) for model in models], unit)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{FONT}" font-size="12" fill="{INK}">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="written by benchmark.py --json")
    parser.add_argument("svg", type=Path, help="the chart to write")
    args = parser.parse_args()
    try:
        args.svg.write_text(draw(Results.read(args.json)), encoding="utf-8")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
