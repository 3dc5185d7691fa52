"""The chart in docs/performance.md."""

from html import escape

_WIDTH, _LABELS, _LONGEST, _ROW, _TOP = 720, 230, 410, 28, 44


def draw(rates):
    """An SVG with a bar for each sender, fastest first."""
    rows = []
    for number, (name, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1])):
        top, length = _TOP + number * _ROW, max(2, round(_LONGEST * rate / max(rates.values())))
        colour = "#1f6feb" if name.startswith("geventpush") else "#8c959f"
        rows += [
            f'<text x="{_LABELS - 10}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{length}" height="20" fill="{colour}"/>',
            f'<text x="{_LABELS + length + 8}" y="{top + 15}">{rate:,.0f}</text>',
        ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}"'
            f' height="{_TOP + len(rates) * _ROW + 8}"'
            ' font-family="sans-serif" font-size="14" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            f'<text x="{_LABELS}" y="26" font-weight="bold">Devices a second</text>',
            *rows,
            "</svg>\n",
        ]
    )
