"""Draws gradtape's lead over the fastest peer of each workload, as bars on a logarithmic scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from cells import ratio

WIDTH, ROW_HEIGHT, TOP = 800, 20, 40
LEFT, RIGHT = 270, 640  # of the scale
TICKS = (0.1, 0.3, 1, 3, 10, 30)
AHEAD, BEHIND, GRID = "#2f6fb0", "#c8502d", "#d8d8d8"


@dataclass(order=True)
class Lead:
    ratio: float  # the peer's time over ours
    workload: str
    microseconds: float  # ours
    peer: str


def place(lead: float) -> float:
    shown = min(max(lead, TICKS[0]), TICKS[-1])
    return LEFT + (RIGHT - LEFT) * math.log(shown / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def chart(leads: Sequence[Lead]) -> str:
    bottom = TOP + ROW_HEIGHT * len(leads)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH / 2, 22, "Time of the fastest peer over gradtape's, for one step on one thread", "middle"),
    ]
    for tick in TICKS:
        color = "#222" if tick == 1 else GRID
        parts.append(f'<path d="M{place(tick):.0f} {TOP}V{bottom}" stroke="{color}"/>')
        parts.append(text(place(tick), bottom + 18, f"{tick:g}×", "middle"))
    for i, lead in enumerate(sorted(leads)):
        y = TOP + ROW_HEIGHT * i
        start, end = sorted((place(1), place(lead.ratio)))
        color = AHEAD if lead.ratio >= 1 else BEHIND
        parts.append(text(LEFT - 10, y + 15, lead.workload, "end"))
        parts.append(f'<rect x="{start:.0f}" y="{y + 3}" width="{end - start:.0f}" height="14" fill="{color}"/>')
        parts.append(text(end + 6, y + 15, f"{ratio(lead.ratio, 1)} ({lead.peer})"))
    return "\n".join([*parts, "</svg>\n"])
