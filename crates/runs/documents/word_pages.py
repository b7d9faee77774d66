"""Reads a Word document as pages of paragraphs and table rows."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from pages import INPUT, Page, table_row

# A Word document has no fixed pages, so a page without a break ends at this size.
CHARACTERS_PER_PAGE = 3500

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
EMBED = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}embed"
FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
PICTURE_MARK = "[picture]"
MAX_COLUMNS = 63


def word_pages() -> Iterator[Page]:
    archive = zipfile.ZipFile(INPUT)
    names = archive.namelist()
    main = min(name for name in names if re.fullmatch(r"word/document\d*\.xml", name))
    relations = main.replace("word/", "word/_rels/") + ".rels"
    links = list(ElementTree.fromstring(archive.read(relations))) if relations in names else []
    targets = {
        link.get("Id"): "word/" + link.get("Target", "").removeprefix("/word/") for link in links
    }
    asides = sorted(name for name in names if re.fullmatch(
        r"word/(header\d*|footer\d*|footnotes|endnotes|comments)\.xml", name))

    page = Page()
    for part in [main, *asides]:
        label = "" if part == main else f"({re.sub(r'[0-9]', '', part[5:-4])}) "
        for block in word_blocks(parse_word_part(archive.read(part))):
            is_full = sum(map(len, page.lines)) >= CHARACTERS_PER_PAGE
            begins_page = has_mark(block, "lastRenderedPageBreak", "pageBreakBefore")
            if page.lines and (is_full or begins_page):
                yield page
                page = Page()
            if text := block_text(block):
                page.lines.append(label + text)
            shown = (targets.get(node.get(EMBED)) for node in block.iter() if part == main)
            page.images.extend(archive.read(name) for name in shown if name and name in names)
            if page.lines and any(map(ends_page, block.iter())):
                yield page
                page = Page()
    if page.lines:
        yield page


def parse_word_part(xml: bytes) -> ElementTree.Element:
    # The strict variant of the format differs in its namespace.
    strict = b"http://purl.oclc.org/ooxml/wordprocessingml/main"
    root = ElementTree.fromstring(xml.replace(strict, WORD[1:-1].encode()))
    for table in root.iter(WORD + "tbl"):
        repeat_merged_cells(table)
    return root


def repeat_merged_cells(table: ElementTree.Element) -> None:
    """Gives each cell that continues a vertical merge the paragraphs of the cell above it."""
    above: dict[int, ElementTree.Element] = {}
    for row in table.findall(WORD + "tr"):
        column = 0
        for cell in row.findall(WORD + "tc"):
            merge = cell.find(f"{WORD}tcPr/{WORD}vMerge")
            if merge is not None and merge.get(WORD + "val") != "restart" and column in above:
                cell.extend(above[column].findall(WORD + "p"))
            else:
                above[column] = cell
            column += count_columns(cell)


def count_columns(cell: ElementTree.Element) -> int:
    span = cell.find(f"{WORD}tcPr/{WORD}gridSpan")
    return 1 if span is None else min(int(span.get(WORD + "val", "1")), MAX_COLUMNS)


def ends_page(node: ElementTree.Element) -> bool:
    return node.get(WORD + "type") == "page" or node.tag == WORD + "sectPr"


def word_blocks(parent: ElementTree.Element) -> Iterator[ElementTree.Element]:
    """Yields the paragraphs and the table rows, in order."""
    for child in parent:
        if child.tag in (WORD + "p", WORD + "tr"):
            yield child
        else:
            yield from word_blocks(child)


def has_mark(block: ElementTree.Element, *tags: str) -> bool:
    marks = (node for tag in tags for node in block.iter(WORD + tag))
    return any(mark.get(WORD + "val") not in ("0", "false") for mark in marks)


def block_text(block: ElementTree.Element) -> str:
    if block.tag == WORD + "tr":
        cells = []
        for cell in block.findall(f"./{WORD}tc") or block.iter(WORD + "tc"):
            text = " ".join(filter(None, map(block_text, word_blocks(cell))))
            cells += [text] * count_columns(cell)
        return table_row(cells)
    text = "".join(run_text(block)).strip()
    style = block.find(f"{WORD}pPr/{WORD}pStyle")
    style_name = "" if style is None else style.get(WORD + "val", "")
    if text and (heading := re.fullmatch(r"Heading(\d)", style_name)):
        return f"{'#' * int(heading[1])} {text}"
    is_listed = block.find(f"{WORD}pPr/{WORD}numPr") is not None or style_name.startswith("List")
    return f"- {text}" if text and is_listed else text


def run_text(parent: ElementTree.Element) -> Iterator[str]:
    for child in parent:
        name = child.tag.removeprefix(WORD)
        if name == "t":
            yield child.text or ""
        elif name in ("tab", "br", "cr", "noBreakHyphen"):
            yield {"tab": "\t", "noBreakHyphen": "-"}.get(name, "\n")
        elif name == "r":
            yield formatted("".join(run_text(child)), child.find(WORD + "rPr"))
        elif child.get(EMBED):
            yield PICTURE_MARK
        elif name not in ("pPr", "del", "moveFrom") and child.tag != FALLBACK:
            yield from run_text(child)


def formatted(text: str, properties: ElementTree.Element | None) -> str:
    """Marks the formatting that changes what a run of text means."""
    if properties is None or not text.strip():
        return text
    if has_mark(properties, "vanish"):
        return ""
    if has_mark(properties, "strike", "dstrike"):
        return f"~~{text}~~"
    is_raised = properties.find(f"{WORD}vertAlign[@{WORD}val='superscript']") is not None
    return f"^{text}" if is_raised and text[0].isdigit() else text
