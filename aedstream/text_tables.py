"""Tables as text: aligned columns for a terminal, and Markdown for the docs."""

from collections.abc import Iterable, Sequence

from .sinks.terminal import printable

# In Markdown, a float from this size up is rounded to a whole number.
_WHOLE_FROM = 5


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], align: str = "<") -> None:
    """align has < or > for each column; those that it leaves out go to the right."""
    lines = []
    for row in (headings, *rows):
        lines.append([printable(cell) for cell in row])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = align.ljust(len(headings), ">")
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    print("\n".join(layout.format(*cells).rstrip() for cells in lines))


def print_markdown(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A section that holds one table. Floats are rounded, and None is a dash."""
    print(f"\n## {title}\n")
    rule = ["---"] * len(headings)
    for row in (headings, rule, *rows):
        cells = [_markdown_cell(value) for value in row]
        print("|", " | ".join(cells), "|", flush=True)


def _markdown_cell(value: object) -> str:
    if value is None:
        return "-"
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= _WHOLE_FROM:
        return f"{value:.0f}"
    return f"{value:.2f}"
