"""Charts the one file in this folder: its first column labels the rows, and each column of numbers is a series."""

from pathlib import Path

import pandas as pd

source = next(path for path in Path().rglob("*") if path.is_file())
table = pd.read_csv(source, sep=None, engine="python", encoding="utf-8-sig", index_col=0).dropna(how="all")
table = table.dropna(how="all", axis="columns")
numbers = table.select_dtypes("number")
others = [name for name in table.columns if name not in numbers.columns]
if numbers.empty:
    raise SystemExit(f"{source} needs a header row first, and a column of plain numbers. Its columns: {others}")
axes = numbers.plot(kind="bar" if len(numbers) <= 40 else "line", title=source.stem)
axes.figure.savefig("chart.png", bbox_inches="tight")
print(f"Charted {len(numbers)} rows. Totals: {numbers.sum().to_dict()}")
if others:
    print(f"Left out, as they hold more than plain numbers: {others}")
