"""Draws each score that has a target as a bar, in SVG."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from xml.sax.saxutils import escape

from scores import Score

_LEFT, _PLOT, _RIGHT = 410, 400, 70
_TOP, _LINE = 66, 22
_STYLE = """
text { font: 13px sans-serif; fill: #24292f }
.small { font-size: 11px; fill: #57606a }
.met { fill: #2f6fb7 }
.missed { fill: #d9730d }
line { stroke: #d8dee4 }
line.even { stroke: #57606a }
line.target { stroke: #24292f; stroke-width: 2 }
"""


def _text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return (
        f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" class="{style}">{escape(words)}</text>'
    )


def _line(x: float, top: float, bottom: float, style: str) -> str:
    return f'<line x1="{x:.1f}" x2="{x:.1f}" y1="{top}" y2="{bottom}" class="{style}"/>'


def _marks(scores: Sequence[Score], caption: str) -> Iterator[str]:
    ends = [math.log2(end) for score in scores for end in (score.ratio, score.target or 1)]
    low, high = math.floor(min([*ends, -1])), math.ceil(max([*ends, 1]))
    bottom = _TOP + _LINE * len(scores)

    def x(ratio: float) -> float:
        return _LEFT + _PLOT * (math.log2(ratio) - low) / (high - low)

    yield _text(12, 22, "How many times better opsmith is than its peer")
    yield _text(12, 39, "A tick marks the target. An orange bar misses it.", style="small")
    step = math.ceil((high - low) / 8)
    for ratio in (2.0**power for power in range(low, high + 1) if power % step == 0):
        yield _line(x(ratio), _TOP - 4, bottom, "even" * (ratio == 1))
        yield _text(x(ratio), _TOP - 9, f"{ratio:.3g}×", "middle", "small")  # noqa: RUF001
    for index, score in enumerate(scores):
        y, (start, end) = _TOP + _LINE * index, sorted((x(1), x(score.ratio)))
        yield _text(_LEFT - 10, y + 15, score.title, "end")
        yield (
            f'<rect x="{start:.1f}" y="{y + 4}" width="{end - start:.1f}" height="{_LINE - 8}" '
            f'class="{"missed" if score.misses else "met"}"/>'
        )
        yield _line(x(score.target or 1), y + 1, y + _LINE - 1, "target")
        yield _text(_LEFT + _PLOT + _RIGHT - 12, y + 15, f"{score.ratio:.2f}×", "end")  # noqa: RUF001
    yield _text(12, bottom + 20, caption, style="small")


def draw(scores: Sequence[Score], caption: str) -> str:
    scores = [score for score in scores if score.target]
    width, height = _LEFT + _PLOT + _RIGHT, _TOP + _LINE * len(scores) + 32
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        "<title>opsmith beside its peers</title>",
        f"<style>{_STYLE}</style>",
        '<rect width="100%" height="100%" fill="white"/>',
        *_marks(scores, caption),
        "</svg>\n",
    ]
    return "\n".join(lines)
