"""Draws the text, tables and pictures of an Office file's page, in a plain layout of our own."""

import io
import re
import textwrap
from typing import Any

from pages import PICTURE_SIDE, Page

MARGIN = 24
LINE_HEIGHT = 19
CELL_PADDING = 6

# This many characters fit on a line of text, and across a table.
TEXT_WIDTH = 105
TABLE_WIDTH = 140

# Columns are never narrower than this. A table with very many is drawn smaller instead.
MIN_COLUMN_WIDTH = 14


def draw(page: Page) -> bytes:
    from PIL import Image, ImageDraw

    font = font_for("".join(page.lines))
    rows = wrapped_rows(page)
    tables = [row for row in rows if len(row) > 1]
    widths = [
        max(font.getlength(line) for row in tables if column < len(row) for line in row[column])
        + 2 * CELL_PADDING
        for column in range(max(map(len, tables), default=0))
    ]
    heights = [max(map(len, row)) * LINE_HEIGHT for row in rows]
    images = [Image.open(io.BytesIO(image)) for image in page.images if is_bitmap(image)]
    for image in images:
        image.thumbnail((800, 600))

    width = int(max(sum(widths), 850)) + 2 * MARGIN
    height = sum(heights) + sum(image.height + MARGIN for image in images) + 2 * MARGIN
    canvas = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(canvas)
    top = MARGIN
    for row, row_height in zip(rows, heights):
        left = float(MARGIN)
        for cell, cell_width in zip(row, widths or [0]):
            for index, line in enumerate(cell):
                pen.text((left + CELL_PADDING, top + 1 + index * LINE_HEIGHT), line, "black", font)
            if len(row) > 1:
                pen.rectangle((left, top, left + cell_width, top + row_height), outline="gray")
            left += cell_width
        top += row_height
    for image in images:
        drawn = image.convert("RGBA")
        canvas.paste(drawn, (MARGIN, top + MARGIN), drawn)
        top += image.height + MARGIN
    canvas.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    png = io.BytesIO()
    canvas.save(png, "PNG")
    return png.getvalue()


def font_for(text: str) -> Any:
    from matplotlib import font_manager
    from PIL import ImageFont

    has_cjk = re.search("[\u3000-\u9fff\uac00-\ud7af]", text)
    families = ["Noto Sans CJK JP"] * bool(has_cjk) + ["DejaVu Sans"]
    return ImageFont.truetype(font_manager.findfont(font_manager.FontProperties(families)), 14)


def wrapped_rows(page: Page) -> list[list[list[str]]]:
    """Returns the lines of each cell of each row. A paragraph is a row with one cell."""
    # A sheet's row number becomes a column of its own.
    lines = [line.replace(": ", " | ", 1) for line in page.lines] if page.sheet else page.lines
    rows = [line.split(" | ") for line in lines]
    limit = column_limit([row for row in rows if len(row) > 1])
    return [
        [textwrap.wrap(cell, limit if len(row) > 1 else TEXT_WIDTH) or [""] for cell in row]
        for row in rows
    ]


def column_limit(rows: list[list[str]]) -> int:
    """Returns the greatest width of a column, in characters, with which the table still fits."""
    lengths = [
        max(len(row[column]) for row in rows if column < len(row))
        for column in range(max(map(len, rows), default=0))
    ]
    limits = range(TEXT_WIDTH, MIN_COLUMN_WIDTH, -1)
    fitting = (one for one in limits if sum(min(one, length) for length in lengths) <= TABLE_WIDTH)
    return next(fitting, MIN_COLUMN_WIDTH)


def is_bitmap(image: bytes) -> bool:
    return image.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"BM"))
