"""Reads and draws the pages of a PDF, with Poppler."""

import re
import subprocess
import textwrap
from collections.abc import Iterator

from pages import INPUT, PICTURE_SIDE, Page, Unreadable

# Pages are extracted this many at a time, so that the budget can stop a long document early.
PDF_BATCH = 20


def poppler(*command: str) -> bytes:
    try:
        done = subprocess.run(command, capture_output=True)
    except FileNotFoundError:
        raise Unreadable("the sandbox lacks the package poppler-utils") from None
    if done.returncode != 0:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = "it has a password" if "password" in last_line else "the file is damaged"
        raise Unreadable(f"{cause}: {last_line}")
    return done.stdout


def count_pdf_pages() -> int:
    # The document's own title comes earlier, and may imitate this line.
    return int(re.findall(rb"^Pages: +(\d+)$", poppler("pdfinfo", INPUT), re.MULTILINE)[-1])


def pdf_pages(first: int, count: int) -> Iterator[Page]:
    for start in range(first, count + 1, PDF_BATCH):
        end = min(start + PDF_BATCH - 1, count)
        output = poppler("pdftotext", "-layout", "-f", str(start), "-l", str(end), INPUT, "-")
        for text in output.decode(errors="replace").split("\f")[:end - start + 1]:
            yield Page(textwrap.dedent(re.sub(r"\n{3,}", "\n\n", text)).splitlines())


def draw_pdf_page(number: int) -> bytes:
    size = ["-scale-to", str(PICTURE_SIDE)]
    return poppler("pdftoppm", "-png", *size, "-f", str(number), "-l", str(number), INPUT)
