"""Printing results as the Markdown tables that the docs hold."""

import os
from collections.abc import Iterable, Sequence


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(row: Sequence[object]) -> str:
        cells = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row)
        return "| " + " | ".join(cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def machine() -> str:
    """Other work pulls every ratio of times toward 1, so each table says how much there was."""
    loads = ", ".join(f"{load:.1f}" for load in os.getloadavg())
    return f"Load over 1, 5 and 15 minutes, this run included: {loads}, on {os.cpu_count()} cores."


def against(measure: str, ours: float, base: float, unit: str) -> tuple[str, str, str, str]:
    digits = 2 if unit == "ms" else 0
    shown = [f"{value:,.{digits}f} {unit}" for value in (ours, base)]
    return measure, shown[0], shown[1], f"{ours / base:.2f}×"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n{markdown(header, rows)}\n\n{machine()}", flush=True)
