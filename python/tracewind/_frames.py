"""Frames to and from the native module."""

from typing import Any

import polars as pl

from ._errors import InputError

Table = Any
"""A Polars or pandas frame, or anything else that `polars.DataFrame` takes."""


class _Stream:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._capsule


def received(capsule: object) -> pl.DataFrame:
    return pl.DataFrame(_Stream(capsule))


def is_table(value: object) -> bool:
    return isinstance(value, pl.LazyFrame) or hasattr(value, "__arrow_c_stream__")


def _plain(dtype: pl.DataType) -> pl.DataType:
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(pl.Int64 if dtype.inner == pl.Null else _plain(dtype.inner))  # type: ignore[arg-type]
    if dtype.is_integer():
        return pl.Int64()
    return pl.Float64() if dtype.is_numeric() else pl.String()


def sent(table: Table, name: str, with_units: bool = False) -> pl.DataFrame:
    """The table with only the types of column that the native module is built for."""
    try:
        frame = (
            table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table)
        )
        times = pl.selectors.duration().dt.total_nanoseconds()
        frame = frame.with_columns(
            times.cast(pl.String) + " ns" if with_units else times
        )
        types = {column: _plain(dtype) for column, dtype in frame.schema.items()}
        return frame.cast(pl.Schema(types)).rechunk()
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read as a frame: {error}") from error
