"""Measures what Python adds to a run, loading a large frame, and stopping at Ctrl-C."""

import os
import signal
import threading
import time
from collections.abc import Callable

import polars as pl
import tracewind as tw
from tracewind import _native

SMALL = "gen:alltoall,ranks=4"


def seconds(work: Callable[[], object], times: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(times))


def in_library() -> float:
    """The command's own call makes the same run and summary, here without starting a process."""
    saved = [os.dup(stream) for stream in (1, 2)]
    with open(os.devnull, "w") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
        took = seconds(
            lambda: _native.command(words=["tracewind", "compare", SMALL]), 200
        )
    for stream, original in enumerate(saved, 1):
        os.dup2(original, stream)
    return took


def ring(ranks: int, operations: int) -> pl.DataFrame:
    """Each rank receives, sends, computes and waits, over and over."""
    index = pl.int_range(operations)
    rank, step = index // (operations // ranks), index % 4
    return pl.select(
        rank=rank,
        op=step.replace_strict([0, 1, 2, 3], ["irecv", "send", "compute", "wait"]),
        peer=(rank + 2 * step - 1) % ranks,
        bytes=pl.lit(1024),
        time_ns=pl.when(step == 2).then(500.0),
    )


def interrupted(work: Callable[[], object]) -> None:
    threading.Timer(1.0, signal.raise_signal, [signal.SIGINT]).start()
    try:
        work()
    except KeyboardInterrupt:
        return
    raise RuntimeError("the work ended by itself")


def main() -> None:
    print(f"a small run in the library: {1e3 * in_library():.1f} ms")
    print(
        f"the same from Python: {1e3 * seconds(lambda: tw.run(SMALL).runs, 200):.1f} ms"
    )
    frame = ring(1000, 10_000_000)
    print(f"ten million operations: {seconds(lambda: tw.Workload(frame), 3):.2f} s")
    long = "gen:alltoall,ranks=1024,bytes=100MB"
    calls: dict[str, Callable[[], object]] = {
        "run": lambda: tw.run(long, progress=False),
        "curve": lambda: tw.curve("uniform", nodes=1000, measure="1 s", progress=False),
    }
    for name, call in calls.items():
        start = time.perf_counter()
        interrupted(call)
        print(
            f"from Ctrl-C to the end of a {name}: {time.perf_counter() - start - 1:.2f} s"
        )


if __name__ == "__main__":
    main()
