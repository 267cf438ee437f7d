"""Renders docs/speed.svg from the throughput tables in docs/benchmarks.md."""

from html import escape
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
WIDTH, LABEL_WIDTH, MAX_BAR_WIDTH, LINE_HEIGHT = 820, 340, 330, 22
STREAMDEDUP_COLOUR, PEER_COLOUR = "#1f6feb", "#8c959f"


def parse_throughput_tables(markdown):
    """Yield the title and the `(name, rate, ratio)` rows of each throughput table."""
    for block in markdown.split("\n\n"):
        header, *rows = (
            [cell.strip().replace("`", "") for cell in line.split("|")[1:-1]]
            for line in block.splitlines() or [""]
        )
        if header[1:3] == ["Documents/s", "Ratio"]:
            yield header[0], [(row[0], int(row[1].replace(",", "")), row[2]) for row in rows[1:]]


def render_chart(markdown):
    elements, y = [], 0
    for title, rows in parse_throughput_tables(markdown):
        y += LINE_HEIGHT + 10
        elements.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        max_rate = max(rate for _, rate, _ in rows)
        for name, rate, ratio in rows:
            y += LINE_HEIGHT
            bar_width = round(MAX_BAR_WIDTH * rate / max_rate)
            colour = STREAMDEDUP_COLOUR if name.startswith("streamdedup") else PEER_COLOUR
            elements += [
                f'<text x="{LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABEL_WIDTH}" y="{y - 12}" width="{bar_width}" height="15" '
                f'fill="{colour}"/>',
                f'<text x="{LABEL_WIDTH + bar_width + 6}" y="{y}">{rate:,}/s ({ratio}x)</text>',
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + LINE_HEIGHT}" '
            f'width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *elements,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (DOCS_DIRECTORY / "speed.svg").write_text(
        render_chart((DOCS_DIRECTORY / "benchmarks.md").read_text())
    )
