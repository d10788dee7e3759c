"""What the calls return."""

import json
import os
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ._errors import InputError
from ._frames import received
from ._progress import Listener

if TYPE_CHECKING:
    from ._native import _Described

# The first of these tables that results have stands for them, by these columns.
_SHOWN = {
    "summary": [
        "case_name",
        "place",
        "label",
        "completion_time_ns",
        "ratio_to_best",
        "within_noise",
    ],
    "curve": ["label", "offered_load", "accepted_load", "latency_mean_ns", "saturated"],
    "tolerance": ["cost", "added_latency_ns", "bandwidth_loss"],
}


class Report:
    """The page that explains results. A notebook shows it."""

    def __init__(self, html: str) -> None:
        self.html = html

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


class _Table:
    """The table of the attribute's name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, results: "Results", owner: type) -> pl.DataFrame:
        if results is None or self._name not in results.tables:
            raise AttributeError(f"these results have no table `{self._name}`")
        return results[self._name]


class Results:
    """The tables of a results folder, each a `polars.DataFrame`: `results.runs` or `results["runs"]`."""

    runs = _Table()
    summary = _Table()
    overall = _Table()
    jobs = _Table()
    collectives = _Table()
    calls = _Table()
    costliest_calls = _Table()
    ranks = _Table()
    links = _Table()
    load = _Table()
    link_load = _Table()
    latency = _Table()
    switches = _Table()
    traffic = _Table()
    messages = _Table()
    curve = _Table()
    sensitivity = _Table()
    tolerance = _Table()

    def __init__(self, described: "_Described") -> None:
        self._described = described
        self._frames: dict[str, pl.DataFrame] = {}
        self.title = described["title"]
        self.tables = described["names"]
        """The names of the tables that there are."""
        self.notes = described["notes"]
        """Warnings, assumptions, and combinations that were left out."""
        self.remarks = described["remarks"]
        """For each case of the summary, what explains its ranking."""

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self.tables:
            raise InputError(
                f"there is no table `{name}`, only {', '.join(self.tables)}"
            )
        if name not in self._frames:
            capsule = self._described["table"](name=name, progress=Listener(False))
            self._frames[name] = received(capsule)
        return self._frames[name]

    def report(self) -> Report:
        return Report(self._described["report"](progress=Listener(False)))

    def _shown(self) -> tuple[pl.DataFrame, list[str]]:
        name = next((name for name in _SHOWN if name in self.tables), self.tables[0])
        frame = self[name].select(_SHOWN.get(name, pl.all()))
        return frame, [line for case in self.remarks for line in case] + self.notes

    def __repr__(self) -> str:
        frame, lines = self._shown()
        with pl.Config(tbl_rows=40, fmt_str_lengths=60, tbl_hide_dataframe_shape=True):
            return "\n".join([str(frame), *lines])

    def _repr_html_(self) -> str:
        frame, lines = self._shown()
        with pl.Config(tbl_rows=40, fmt_str_lengths=60, tbl_hide_dataframe_shape=True):
            return frame._repr_html_() + "".join(
                f"<p>{escape(line)}</p>" for line in lines
            )


class Inspection:
    """What a workload holds."""

    def __init__(
        self, counts: str, stall: str | None, traffic: Callable[..., object]
    ) -> None:
        self.counts: dict[str, Any] = json.loads(counts)
        """What `tracewind inspect --json` prints."""
        self.stall = stall
        """Who waits for ever, if the workload cannot complete."""
        self._traffic = traffic

    @property
    def traffic(self) -> pl.DataFrame:
        """A row for each pair of ranks that communicate."""
        return received(self._traffic(progress=Listener(False)))

    def __repr__(self) -> str:
        return json.dumps(self.counts, indent=2)
