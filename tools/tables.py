"""A benchmark's figures as tables, for the terminal or as Markdown."""

from __future__ import annotations

import math
import statistics

from peers import RUNTIMES
from results import MEASURES, Results, Row

Table = list[list[str]]


def three_digits(value: float) -> str:
    """Write three significant digits, but never an exponent."""
    decimals = 2 - math.floor(math.log10(float(f"{value:.3g}"))) if value else 0
    return f"{value:.{max(decimals, 0)}f}"


def cells(row: Row, measure: str, runtimes: list[str], best_style: str) -> list[str]:
    figures, ratio = row.figures(measure), row.ratio(measure)
    shown = {runtime: three_digits(value * MEASURES[measure].scale) for runtime, value in figures.items()}
    if figures:
        best = min(figures, key=figures.__getitem__)
        shown[best] = best_style.format(shown[best])
    lead = "-" if ratio is None else f"{ratio:.2f}"
    return [row.model, str(row.threads), *(shown.get(runtime, "-") for runtime in runtimes), lead]


def as_text(table: Table) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in table)


def as_markdown(table: Table) -> str:
    header, *body = table
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *([f"`{n}`", *rest] for n, *rest in body)])


def summary(rows: list[Row], measure: str) -> str:
    leads = [(ratio, row.model) for row in rows if (ratio := row.ratio(measure))]
    if not leads:
        return ""
    mean = statistics.geometric_mean(ratio for ratio, _ in leads)
    (lowest, worst_model), (highest, best_model) = min(leads), max(leads)
    wins = sum(ratio > 1 for ratio, _ in leads)
    losses = sum(ratio < 1 for ratio, _ in leads)
    failures = sum("micrort" in row.failures for row in rows)
    return (
        f"The ratio is the best peer's figure over micrort's. Over {len(leads)} of {len(rows)} races, "
        f"its geometric mean is {mean:.2f}, its lowest {lowest:.2f} ({worst_model}) "
        f"and its highest {highest:.2f} ({best_model}). micrort won {wins}, lost {losses} and failed in {failures}."
    )


def report(results: Results, measures: list[str], *, markdown: bool = False) -> str:
    runtimes = list(results.versions)
    versions = ", ".join(f"{RUNTIMES[runtime].title} {version}" for runtime, version in results.versions.items())
    header = ["Model", "Threads", *(RUNTIMES[runtime].title for runtime in runtimes), "Ratio"]
    layout, title_style, best_style = (as_markdown, "### {}", "**{}**") if markdown else (as_text, "{}", "{}")
    method = f" Rounds in every race: {results.rounds}." if results.rounds else ""
    blocks = [f"{results.machine}. {versions}.{method}"]
    for measure in measures:
        table = [header, *(cells(row, measure, runtimes, best_style) for row in results.rows)]
        blocks += [title_style.format(MEASURES[measure].title), layout(table), summary(results.rows, measure)]
    return "\n\n".join(filter(None, blocks))
