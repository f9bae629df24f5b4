"""Charts the one file in this folder: its first column labels the rows, and each column of numbers is a series."""

import csv
import io
import re
from itertools import zip_longest
from pathlib import Path

import pandas as pd


def read_table(text: str, separator: str) -> list[list[str]]:
    """From the header on. A row with one cell is a title or a note."""
    rows = ([cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=separator))
    return [row for row in rows if sum(map(bool, row)) > 1]


def read_numbers(cells: list[str], point: str, group: str) -> list[float | None] | None:
    number = rf"[+-]?([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{point}]\d+)?"
    if not any(cells) or not all(re.fullmatch(number, cell) for cell in cells if cell):
        return None
    return [float(cell.replace(group, "").replace(point, ".")) if cell else None for cell in cells]


source = next(path for path in Path().rglob("*") if path.is_file())
text = source.read_text(encoding="utf-8-sig", errors="replace")
if "\0" in text:
    raise SystemExit(f"{source} is not UTF-8 text. Save it as CSV UTF-8.")
separator = max("\t;|,", key=lambda candidate: len(read_table(text, candidate)))
columns = list(zip_longest(*read_table(text, separator), fillvalue=""))
columns = [column for column in columns if any(column)]
series, others = {}, []
for name, *cells in columns[1:]:
    with_point, with_comma = read_numbers(cells, ".", ","), read_numbers(cells, ",", ".")
    if with_point and with_comma and with_point != with_comma and separator != ",":
        doubtful = next(cell for cell in cells if "." in cell or "," in cell)
        raise SystemExit(f"{doubtful} in {name} may have decimals or thousands. Save it without thousands marks.")
    if numbers := with_point or with_comma:
        series[name] = numbers
    else:
        others.append(name)
if not series:
    raise SystemExit(f"{source} needs a header row, and a column of plain numbers after the first. It has: {others}")
table = pd.DataFrame(series, index=columns[0][1:])
axes = table.plot(kind="bar" if len(table) <= 40 else "line", title=source.stem)
axes.figure.savefig("chart.png", bbox_inches="tight")
print(f"Charted {len(table)} rows. Totals:", ", ".join(f"{name} {total:.12g}" for name, total in table.sum().items()))
if others:
    print(f"Left out, as they hold more than plain numbers: {others}")
