"""Reads an Excel workbook as pages of rows."""

import datetime
import itertools
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from pages import INPUT, Page, Unreadable, table_row

ROWS_PER_PAGE = 60

# A sheet's column headings are in one of this many first rows, perhaps below a title.
HEADING_ROWS = 10

# These parts of a number format are shown as they are: quoted or escaped text, and a currency.
LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^-\]]*)[^\]]*\]|([$€£¥₹₩])|\[[^\]]*\]|[_*].')


def workbook_pages() -> Iterator[Page]:
    try:
        import openpyxl
    except ImportError:
        raise Unreadable("the sandbox lacks the package python3-openpyxl") from None
    results = openpyxl.load_workbook(open(INPUT, "rb"), read_only=True, data_only=True)
    # A workbook that a program has written has no results for its formulas.
    formulas = openpyxl.load_workbook(open(INPUT, "rb"), read_only=True)
    for sheet, formula_sheet in zip(results.worksheets, formulas.worksheets):
        layout = Layout(sheet._worksheet_path)
        rows = read_rows(sheet, formula_sheet if layout.has_formulas else None)
        layout.apply(rows)
        name = sheet.title if sheet.sheet_state == "visible" else f"{sheet.title} (hidden)"
        for lines in paginate(rows, layout.hidden_rows):
            yield Page(lines, name)


def read_rows(sheet: Any, formula_sheet: Any) -> dict[int, list[str]]:
    # Some programs state a wrong size, and the cells beyond it would be skipped.
    sheet.reset_dimensions()
    if formula_sheet is not None:
        formula_sheet.reset_dimensions()
    formula_rows = itertools.repeat(()) if formula_sheet is None else formula_sheet.values
    rows = {}
    for number, (row, formula_row) in enumerate(zip(sheet.rows, formula_rows), 1):
        cells = [cell_text(*pair) for pair in itertools.zip_longest(row, formula_row)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[number] = cells
    return rows


def paginate(rows: dict[int, list[str]], hidden_rows: set[int]) -> Iterator[list[str]]:
    """Yields the lines of each page. Later pages begin with the column headings too."""
    numbers = sorted(rows)
    lines = [
        f"{number}{' (hidden)' if number in hidden_rows else ''}: {table_row(rows[number])}"
        for number in numbers
    ]
    widths = [len(set(rows[number]) - {""}) for number in numbers[:HEADING_ROWS]]
    heading = next((at for at, width in enumerate(widths) if width * 2 > max(widths)), 0)
    for start in range(0, max(len(lines), 1), ROWS_PER_PAGE):
        headings = [lines[heading]] if start else []
        yield headings + lines[start:start + ROWS_PER_PAGE]


class Layout:
    """The merges, hidden rows and comments of a sheet, which openpyxl's streaming mode skips."""

    def __init__(self, path: str) -> None:
        archive = zipfile.ZipFile(INPUT)
        xml = archive.read(path).decode(errors="replace")
        self.has_formulas = bool(re.search(r"[<:]f[ >/]", xml))
        self.merges: list[str] = re.findall(r"""[<:]mergeCell\s+ref=["']([A-Z\d:]+)""", xml)
        hidden = re.findall(r"""[<:]row(\s[^>]*hidden=["'](?:1|true)[^>]*)""", xml)
        self.hidden_rows = set(map(int, re.findall(r"""\sr=["'](\d+)""", "".join(hidden))))
        self.comments = dict(read_comments(archive, path))

    def apply(self, rows: dict[int, list[str]]) -> None:
        """Repeats a merged cell in each of its places, and adds comments to their cells."""
        from openpyxl.utils import range_boundaries

        last_row = max(rows, default=0)
        width = max(map(len, rows.values()), default=0)
        for merge in self.merges:
            left, top, right, bottom = range_boundaries(merge)
            text = "".join(rows.get(top, [])[left - 1:left])
            for number in range(top, min(bottom, last_row) + 1):
                for column in range(left, min(right, width) + 1) if text else ():
                    padded(rows, number, column)[column - 1] = text
        for place, comment in self.comments.items():
            column, number = range_boundaries(place)[:2]
            padded(rows, number, column)[column - 1] += f" (comment: {comment})"


def padded(rows: dict[int, list[str]], number: int, width: int) -> list[str]:
    row = rows.setdefault(number, [])
    row += [""] * (width - len(row))
    return row


def read_comments(archive: zipfile.ZipFile, sheet_path: str) -> Iterator[tuple[str, str]]:
    folder = posixpath.dirname(sheet_path)
    relations = f"{folder}/_rels/{posixpath.basename(sheet_path)}.rels"
    if relations not in archive.namelist():
        return
    for link in ElementTree.fromstring(archive.read(relations)):
        if link.get("Type", "").endswith("/comments"):
            path = posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")
            for comment in ElementTree.fromstring(archive.read(path)).findall(".//{*}comment"):
                yield comment.get("ref", "A1"), "".join(comment.itertext()).strip()


def cell_text(cell: Any, formula: object) -> str:
    value = cell.value
    if value is None:
        # The type "str" marks a formula whose result is empty text.
        has_no_result = formula is not None and cell.data_type != "str"
        return str(getattr(formula, "text", formula)) if has_no_result else ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, (int, float)):
        return number_text(value, cell.number_format)
    if not isinstance(value, str) and re.search(r"\[(h+|m+|s+)\]", cell.number_format, re.I):
        return duration_text(value, cell.parent.parent.epoch)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def number_text(value: float, number_format: str) -> str:
    """Writes a number unrounded, with the unit and the leading zeros that its format shows."""
    # The format's first section is for positive numbers, and the sign is written here.
    section = re.split(r';(?=(?:[^"]*"[^"]*")*[^"]*$)', number_format)[0]
    pattern = LITERAL.sub(lambda literal: " " * len(literal[0]), section)
    if re.fullmatch("0{2,}", section) and value == int(value):
        return str(int(value)).zfill(len(section))
    digits = re.search("[0#?]|General", pattern)
    before = ""
    after = "%" if "%" in pattern else ""
    number = abs(value) * 100 if after else abs(value)
    # Some formats scale a number to thousands, or put text between its digits, as in 555-0100.
    is_plain = digits and not re.search("[0#?],+( |$)|[0#?] +[0#?]", pattern)
    for literal in LITERAL.finditer(section) if is_plain else ():
        text = "".join(filter(None, literal.groups()))
        if digits and literal.start() < digits.start():
            before += text
        else:
            after += text
    return f"{'-' if value < 0 else ''}{before}{number:.15g}{after}".strip()


def duration_text(value: object, epoch: datetime.datetime) -> str:
    from openpyxl.utils.datetime import to_excel

    seconds = round(to_excel(value, epoch) * 86400)
    sign = "-" if seconds < 0 else ""
    seconds = abs(seconds)
    return f"{sign}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
