"""Results as a table and as a chart."""

from collections.abc import Sequence
from html import escape

from tilecc.bench.jobs import Result

HEADER = (
    f"{'job':38} {'contender':12}{'rate':>15}{'time':>11}{'spread':>8}{'launch':>9}{'first':>8}{'error':>9}"
    "  share"
)
_BAR_START, _BAR_UNIT, _ROW_HEIGHT, _LONGEST_SHARE = 330, 260, 18, 1.5


def row(result: Result) -> str:
    start = f"{result.job:38} {result.contender:12}"
    if result.failure:
        return f"{start}failed: {result.failure}"
    share = "" if result.share is None else f"  {result.share:.3f}"
    if result.share is not None and result.target is not None:
        share += f" ({'meets' if result.share >= result.target else 'MISSES'} {result.target:.2f})"
    rate = f"{result.rate:.3f}" if result.rate < 100 else f"{result.rate:.0f}"
    return (
        f"{start}{f'{rate} {result.unit}':>15}{result.seconds * 1e6:8.1f} us{result.spread:8.1%}"
        f"{result.launch_seconds * 1e6:6.0f} us{result.first_call_seconds:6.2f} s{result.error:9.0e}{share}"
    )


def chart(results: Sequence[Result], title: str) -> str:
    """An SVG with one bar for each comparison: the subject's speed as a share of the contender's."""
    shown = [result for result in results if result.share is not None or result.failure]
    height, even = _ROW_HEIGHT * (len(shown) + 2), _BAR_START + _BAR_UNIT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{height}"',
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="8" y="16" font-weight="bold">{escape(title)}</text>',
    ]
    for line, result in enumerate(shown, 2):
        top, share = line * _ROW_HEIGHT - 8, result.share or 0.0
        width = min(share, _LONGEST_SHARE) * _BAR_UNIT
        colour = "#c0504d" if share < (result.target or 0) else "#4f81bd"
        name = escape(f"{result.job} / {result.contender}")
        figure = "failed" if result.failure else f"{share:.2f}"
        parts += [
            f'<text x="{_BAR_START - 6}" y="{top + 11}" text-anchor="end">{name}</text>',
            f'<rect x="{_BAR_START}" y="{top}" width="{width:.0f}" height="13" fill="{colour}"/>',
            f'<text x="{_BAR_START + width + 4:.0f}" y="{top + 11}">{figure}</text>',
        ]
    parts.append(f'<line x1="{even}" x2="{even}" y1="24" y2="{height}" stroke="black" stroke-dasharray="3"/>')
    return "\n".join([*parts, "</svg>\n"])
