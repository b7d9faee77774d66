"""Reads a PDF, an Excel workbook or a Word document by page. It runs in a sandbox, as a tool."""

import base64
import zipfile
from typing import Any
from xml.etree import ElementTree

from drawing import draw
from pages import INPUT, Page, Unreadable
from pdf_pages import count_pdf_pages, draw_pdf_page, pdf_pages
from word_pages import word_pages
from workbook_pages import workbook_pages


def handler(arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return read(arguments["page"], arguments.get("max_characters"))
    except Unreadable as problem:
        return {"problem": str(problem)}
    except (zipfile.BadZipFile, ElementTree.ParseError) as error:
        return {"problem": f"the file is damaged: {error}"}


def read(first: int, max_characters: int | None) -> dict[str, Any]:
    """Returns pages of text within the budget or, without a budget, a picture of one page."""
    file_format = detect_format()
    if file_format == "pdf":
        count = count_pdf_pages()
        pages = pdf_pages(first, count)
    else:
        every_page = list(workbook_pages() if file_format == "xlsx" else word_pages()) or [Page()]
        count = len(every_page)
        pages = iter(every_page[first - 1:])
    if not 1 <= first <= count:
        raise Unreadable(f"page must be from 1 to {count}")
    if max_characters is None:
        png = draw_pdf_page(first) if file_format == "pdf" else draw(next(pages))
        return {"picture": base64.b64encode(png).decode()}

    taken: list[dict[str, Any]] = []
    for number, page in enumerate(pages, first):
        text = "\n".join(page.lines).strip("\n")
        max_characters -= len(text.encode())
        if taken and max_characters < 0:
            break
        taken.append({"number": number, "sheet": page.sheet, "text": text})
    following = first + len(taken)
    next_page = following if following <= count else None
    return {"format": file_format, "page_count": count, "pages": taken, "next_page": next_page}


def detect_format() -> str:
    with open(INPUT, "rb") as file:
        start = file.read(1024)
    if start.startswith(b"PK"):
        names = zipfile.ZipFile(INPUT).namelist()
        if any(name.startswith("xl/workbook.xml") for name in names):
            return "xlsx"
        if any(name.startswith("word/document") for name in names):
            return "docx"
    elif b"%PDF-" in start:
        return "pdf"
    elif start.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unreadable("it is an Office file that has a password, or is in the old binary format")
    raise Unreadable("it is not a PDF, xlsx or docx file")
