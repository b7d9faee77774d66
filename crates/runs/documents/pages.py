"""What the readers of all formats have in common."""

from dataclasses import dataclass, field

INPUT = "document"

# The longest side of a picture, in pixels. An A4 page then has about a million of them.
PICTURE_SIDE = 1260


class Unreadable(Exception):
    """A problem whose text tells the user the cause."""


@dataclass
class Page:
    lines: list[str] = field(default_factory=list)
    sheet: str | None = None
    images: list[bytes] = field(default_factory=list)


def table_row(cells: list[str]) -> str:
    return " | ".join(cell.replace("\n", " ").replace(" | ", " ¦ ") for cell in cells)
