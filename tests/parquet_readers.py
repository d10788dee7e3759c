"""Filters and joins the tables in the given folders with Polars, pandas and DuckDB, and compares the rows."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd  # type: ignore[import-untyped]
import polars as pl

Rows = Counter[tuple[Any, ...]]


def of_pandas(frame: Any) -> Rows:
    cells = frame.astype(object).where(frame.notna(), None)
    return Counter(cells.itertuples(index=False, name=None))


def of_duckdb(query: str, *parameters: Any) -> Rows:
    return Counter(duckdb.execute(query, parameters).fetchall())


def check_filters(path: Path, whole: pl.DataFrame) -> None:
    """Each reader may skip row groups by their statistics. The rows to expect come from a plain loop."""
    rows = whole.rows()
    for at, column in enumerate(whole.columns):
        values = sorted(row[at] for row in rows if row[at] is not None)
        for value in set(values[:1] + values[-1:]):
            expected = Counter(row for row in rows if row[at] == value)
            found = [
                Counter(
                    pl.scan_parquet(path)
                    .filter(pl.col(column) == value)
                    .collect()
                    .rows()
                ),
                of_pandas(pd.read_parquet(path, filters=[(column, "==", value)])),
                of_duckdb(f"FROM '{path}' WHERE \"{column}\" = ?", value),
            ]
            assert found == [expected] * 3, (path, column, value)


def check_join(path: Path, whole: pl.DataFrame, runs: Path) -> None:
    routing = dict(pl.read_parquet(runs, columns=["run", "routing"]).rows())
    expected = Counter((run, routing[run]) for run in whole["run"])
    own, other = pl.scan_parquet(path).select("run"), pl.scan_parquet(runs)
    found = [
        Counter(own.join(other, on="run").select("run", "routing").collect().rows()),
        of_pandas(
            pd.read_parquet(path)[["run"]].merge(pd.read_parquet(runs))[
                ["run", "routing"]
            ]
        ),
        of_duckdb(f"SELECT run, r.routing FROM '{path}' JOIN '{runs}' r USING (run)"),
    ]
    assert found == [expected] * 3, path


for folder in map(Path, sys.argv[1:]):
    for table in sorted(folder.glob("*.parquet")):
        frame = pl.read_parquet(table)
        check_filters(table, frame)
        if "run" in frame.columns and (folder / "runs.parquet").exists():
            check_join(table, frame, folder / "runs.parquet")
        print(f"{table}: {frame.height} rows")
