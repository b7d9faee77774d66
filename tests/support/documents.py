"""Writes a PDF, a workbook and a Word document into a folder, with libraries that are not ours."""

import datetime
import sys

import docx
import openpyxl
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from openpyxl.comments import Comment

folder = sys.argv[1]

with PdfPages(f"{folder}/report.pdf") as pdf:
    for words in ["Invoice total: 1,250 EUR", "Terms of payment", ""]:
        figure = Figure(facecolor="red")
        figure.text(0.1, 0.5, words)
        pdf.savefig(figure)

workbook = openpyxl.Workbook()
workbook.active.title = "Sales"
workbook.active.append(["Item", "Day", "Share", "Sum"])
workbook.active.append(["Tea", datetime.date(2031, 2, 3), 0.075, "=C2*2"])
workbook.active["C2"].number_format = "0.0%"
long_sheet = workbook.create_sheet("Long")
for number in range(100):
    long_sheet.append([f"row {number}"])
workbook.save(f"{folder}/sales.xlsx")

letter = docx.Document()
letter.add_heading("Offer", 1)
letter.add_paragraph("Dear Zoë,")
for cell, words in zip(letter.add_table(1, 2).rows[0].cells, ["Price", "9 €"]):
    cell.text = words
letter.add_page_break()
letter.add_paragraph("Regards")
letter.save(f"{folder}/letter.docx")

workbook = openpyxl.Workbook()
sheet = workbook.active
sheet.append(["Report"])
sheet.append(["Region", "Amount", None])
sheet.merge_cells("B2:C2")
formats = [
    (15, '0"%"'),
    (2134, "00000"),
    (-1250.5, '_-[$€-407]* #,##0.00;[Red]\\-#,##0.00'),
    (1.25, "[h]:mm"),
    (1500000, '0.0,,"M"'),
]
for row, (value, number_format) in enumerate(formats, 3):
    sheet.cell(row, 2, value).number_format = number_format
sheet["A3"] = "North"
sheet.merge_cells("A3:A4")
sheet.row_dimensions[5].hidden = True
sheet["B6"].comment = Comment("Overtime", "Test")
for number in range(60):
    sheet.append(["South", number, "A long note. " * 30 * (number == 0)])
workbook.save(f"{folder}/formats.xlsx")

offer = docx.Document()
paragraph = offer.add_paragraph("Price ")
paragraph.add_run("100").font.strike = True
paragraph.add_run(" 80 for 10")
paragraph.add_run("2").font.superscript = True
paragraph.add_run(" draft").font.hidden = True
table = offer.add_table(2, 2)
table.cell(0, 0).merge(table.cell(1, 0)).text = "North"
table.cell(0, 1).text = "Tea"
table.cell(1, 1).text = "Rice"
offer.add_section()
offer.add_paragraph("Terms")
offer.save(f"{folder}/formats.docx")
