"""Workloads that are made in Python."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real

import polars as pl

from . import _native
from ._errors import InputError
from ._frames import Table, sent
from ._progress import Listener


class Workload:
    """A frame of operations with its messages matched, ready for any number of runs."""

    def __init__(
        self,
        operations: Table,
        *,
        name: str = "operations",
        ranks: int | None = None,
        communicators: Iterable[Iterable[int]] = (),
    ) -> None:
        self.name = name
        self._built, self.ranks = _native.workload(
            frame=sent(operations, name),
            name=name,
            ranks=ranks,
            communicators=[list(members) for members in communicators],
            progress=Listener(False),
        )

    def __repr__(self) -> str:
        return f"<Workload {self.name!r} of {self.ranks} ranks>"


_SCHEMA = pl.Schema(
    {
        "rank": pl.Int64(),
        "op": pl.String(),
        "id": pl.Int64(),
        "peer": pl.Int64(),
        "bytes": pl.Int64(),
        "tag": pl.Int64(),
        "time_ns": pl.Float64(),
        "comm": pl.Int64(),
        "after": pl.List(pl.Int64),
    }
)

After = Sequence[int]


class Builder:
    """Writes a frame of operations, call by call.

    Each rank takes its operations in order. With `graph=True` only their `after` orders them.
    """

    def __init__(self, ranks: int, *, name: str = "built", graph: bool = False) -> None:
        self.ranks, self.name, self._is_graph = ranks, name, graph
        self._records: list[dict[str, object]] = []
        self._communicators: list[list[int]] = []

    def rank(self, rank: int) -> "RankBuilder":
        return RankBuilder(self, rank)

    def communicator(self, members: Iterable[int]) -> int:
        """A communicator of these ranks, for the argument `comm`."""
        self._communicators.append(list(members))
        return len(self._communicators) - 1

    def frame(self) -> pl.DataFrame:
        """The operations so far."""
        frame = pl.DataFrame(self._records, schema=_SCHEMA)
        return frame if self._is_graph else frame.drop("after")

    def build(self) -> Workload:
        return Workload(
            self.frame(),
            name=self.name,
            ranks=self.ranks,
            communicators=self._communicators,
        )


class RankBuilder:
    """Appends to one rank. Each call returns an id, for `wait` or for another call's `after`."""

    def __init__(self, job: Builder, rank: int) -> None:
        self._job, self._rank = job, rank

    def _add(self, op: str, block: bool, after: After, **cells: object) -> int:
        if len(after) > 0 and not self._job._is_graph:
            raise InputError("`after` needs a Builder with graph=True")
        # Polars would cut off a fraction in silence.
        for name, cell in [
            ("rank", self._rank),
            *cells.items(),
            *(("after", it) for it in after),
        ]:
            if (
                name != "time_ns"
                and cell is not None
                and not isinstance(cell, Integral)
            ):
                raise InputError(
                    f"{op} on rank {self._rank}: `{name}` is {cell!r}, and not an int"
                )
        records = self._job._records
        op = op if block else f"i{op}"
        records.append(
            {"rank": self._rank, "op": op, "id": len(records), "after": list(after)}
            | cells
        )
        return len(records) - 1

    def compute(self, time_ns: float, *, after: After = ()) -> int:
        if not isinstance(time_ns, Real):
            raise InputError(
                f"compute on rank {self._rank}: `time_ns` is {time_ns!r}, and not a number"
            )
        return self._add("compute", True, after, time_ns=float(time_ns))

    def send(
        self,
        to: int,
        bytes: int,
        *,
        tag: int = 0,
        comm: int | None = None,
        block: bool = True,
        after: After = (),
    ) -> int:
        return self._add("send", block, after, peer=to, bytes=bytes, tag=tag, comm=comm)

    def recv(
        self,
        source: int | None,
        *,
        tag: int = 0,
        comm: int | None = None,
        block: bool = True,
        after: After = (),
    ) -> int:
        """A `source` of `None` is any."""
        return self._add("recv", block, after, peer=source, tag=tag, comm=comm)

    def put(
        self, target: int, bytes: int, *, block: bool = True, after: After = ()
    ) -> int:
        return self._add("put", block, after, peer=target, bytes=bytes)

    def get(
        self, target: int, bytes: int, *, block: bool = True, after: After = ()
    ) -> int:
        return self._add("get", block, after, peer=target, bytes=bytes)

    def atomic(
        self, target: int, bytes: int = 8, *, block: bool = True, after: After = ()
    ) -> int:
        return self._add("atomic", block, after, peer=target, bytes=bytes)

    def collective(
        self,
        kind: str,
        bytes: int | None = None,
        *,
        root: int | None = None,
        comm: int | None = None,
        block: bool = True,
        after: After = (),
    ) -> int:
        """This rank's part in the next collective, such as `"allreduce"` or `"barrier"`."""
        return self._add(kind, block, after, peer=root, bytes=bytes, comm=comm)

    def wait(self, *ids: int) -> None:
        """Waits for these operations, which had `block=False`, or without any for all that are outstanding."""
        if not ids:
            self._add("wait", True, ())
            self._job._records[-1]["id"] = None
        for id in ids:
            self._add("wait", True, (), id=id)
