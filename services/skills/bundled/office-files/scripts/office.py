"""Word and PowerPoint files from Markdown, and Excel files from rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

import docx
import pptx
import xlsxwriter
from docx.document import Document
from docx.text.paragraph import Paragraph
from pptx.slide import Slide
from pptx.text.text import _Paragraph

PICTURE = re.compile(r"!\[[^\]]*\]\((.+)\)")
HEADING = re.compile(r"(#{1,6})\s+(.*)")
ITEM = re.compile(r"( *)([-*]|\d+[.)])\s+(.*)")
EMPHASIS = re.compile(r"(\*\*.+?\*\*|\*[^*\s][^*]*\*)")


@dataclass
class Formula:
    """A cell that the spreadsheet calculates."""

    text: str


def _write(paragraph: Paragraph | _Paragraph, text: str, *, bold: bool = False) -> None:
    for index, piece in enumerate(EMPHASIS.split(text)):
        run, is_marked = paragraph.add_run(), index % 2 == 1
        run.text = piece.strip("*") if is_marked else piece
        run.font.bold = bold or (is_marked and piece.startswith("**")) or None
        run.font.italic = (is_marked and not piece.startswith("**")) or None


def _table(document: Document, lines: list[str]) -> None:
    rows = [line.strip().strip("|").split("|") for line in lines if not re.fullmatch(r"[|:\s-]+", line)]
    table = document.add_table(len(rows), max(map(len, rows)), style="Table Grid")
    for number, row in enumerate(rows):
        for cell, text in zip(table.rows[number].cells, row, strict=False):
            _write(cell.paragraphs[0], text.strip(), bold=number == 0)
    document.add_paragraph()


def word(path: str, markdown: str) -> None:
    """Writes a document."""
    document = docx.Document()
    section, paragraph = document.sections[0], None
    for is_table, lines in groupby(markdown.strip().splitlines(), lambda line: line.startswith("|")):
        if is_table:
            _table(document, list(lines))
            paragraph = None
            continue
        for line in lines:
            if heading := HEADING.fullmatch(line):
                document.add_heading(heading[2], len(heading[1]) - 1)
                paragraph = None
            elif picture := PICTURE.fullmatch(line.strip()):
                document.add_picture(picture[1], width=section.page_width - section.left_margin - section.right_margin)
                paragraph = None
            elif item := ITEM.fullmatch(line):
                style = ("List Number" if item[2][0].isdigit() else "List Bullet") + (" 2" if item[1] else "")
                paragraph = document.add_paragraph(style=style)
                _write(paragraph, item[3])
            elif not line.strip():
                paragraph = None
            elif paragraph is None:
                paragraph = document.add_paragraph()
                _write(paragraph, line.strip())
            else:
                _write(paragraph, " " + line.strip())
    document.save(path)


def excel(path: str, sheets: Mapping[str, Sequence[Sequence[object]]]) -> None:
    """Writes a workbook. Each sheet's first row is its header."""
    options = {"strings_to_formulas": False, "nan_inf_to_errors": True, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(path, options) as book:
        header = book.add_format({"bold": True, "bottom": 1})
        moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm"})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for column, value in enumerate(row):
                    style = header if number == 0 else moment if isinstance(value, datetime) else None
                    if isinstance(value, Formula):
                        sheet.write_formula(number, column, value.text, style, "")
                    elif isinstance(value, str):
                        sheet.write_string(number, column, value, style)
                    else:
                        sheet.write(number, column, value, style)
            sheet.freeze_panes(1, 0)
            sheet.autofit()


def _picture(slide: Slide, file: str) -> None:
    body = slide.placeholders[1]
    picture = slide.shapes.add_picture(file, body.left, body.top)
    scale = min(body.width / picture.width, body.height / picture.height)
    picture.width, picture.height = int(picture.width * scale), int(picture.height * scale)
    picture.left = body.left + (body.width - picture.width) // 2


def slides(path: str, markdown: str) -> None:
    """Writes a presentation."""
    deck, slide = pptx.Presentation(), None
    for line in filter(str.strip, markdown.splitlines()):
        if heading := HEADING.fullmatch(line):
            slide = deck.slides.add_slide(deck.slide_layouts[0 if heading[1] == "#" else 1])
            slide.shapes.title.text = heading[2]
        elif slide is None:
            raise ValueError("slides begin with a heading")
        elif picture := PICTURE.fullmatch(line.strip()):
            _picture(slide, picture[1])
        elif line.startswith(">"):
            notes = slide.notes_slide.notes_text_frame
            notes.text = f"{notes.text}\n{line[1:].strip()}".strip()
        else:
            frame, item = slide.placeholders[1].text_frame, ITEM.fullmatch(line)
            paragraph = frame.add_paragraph() if frame.text else frame.paragraphs[0]
            paragraph.level = 1 if item and item[1] else 0
            _write(paragraph, item[3] if item else line.strip())
    deck.save(path)
