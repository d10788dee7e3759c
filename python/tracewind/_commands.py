"""The command's subcommands as functions. Their arguments are its options."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

from . import _inputs, _native
from ._errors import FailedRunsWarning, InputError
from ._inputs import Path, Source
from ._progress import Listener, Progress
from ._results import Inspection, Results

if TYPE_CHECKING:
    from typing_extensions import Unpack

Names = str | Iterable[str]
Sources = Source | Iterable[Source]


class Destination(TypedDict, total=False):
    out: Path | None
    force: bool
    threads: int | None
    progress: Progress


class Choices(TypedDict, total=False):
    machine: object
    routing: Names
    queueing: Names
    congestion: Names
    placement: object
    model: Names
    seed: int | Iterable[int]
    set: Mapping[str, object]


class Saving(Destination, total=False):
    messages: bool
    memory: str | None


class Options(Choices, Destination, total=False):
    pass


class ReplayOptions(Choices, Saving, total=False):
    pass


def _call(
    function: Callable[..., "_native._Described"],
    options: Mapping[str, object],
    known: Iterable[str],
    **arguments: object,
) -> Results:
    if unknown := options.keys() - known:
        raise TypeError(
            f"unknown argument {min(unknown)!r}; a setting goes in `set={{...}}`"
        )
    given = {"force": False, "messages": False, "progress": True, **options}
    choices = {key: given.pop(key) for key in options if key in Choices.__annotations__}
    settings = choices.pop("set", None) or {}
    if not isinstance(settings, Mapping):
        raise InputError("`set` takes a dict of settings")
    progress = given.pop("progress")
    grid = _inputs.grid(choices, settings)
    with Listener(progress if callable(progress) else bool(progress)) as listener:
        described = function(grid=grid, progress=listener, **given, **arguments)
    if failures := described["failures"]:
        text = "\n".join([f"{len(failures)} run(s) failed", *failures[:10]])
        warnings.warn(text, FailedRunsWarning, stacklevel=3)
    return Results(described)


def run(
    workload: Source,
    *,
    jobs: Sources = (),
    background: Sources = (),
    **options: "Unpack[ReplayOptions]",
) -> Results:
    """Replays a workload once, beside any other `jobs` and `background` jobs."""
    listed = _inputs.jobs(workload, jobs, background)
    return _call(
        _native.replay, options, ReplayOptions.__annotations__, jobs=listed, single=True
    )


def compare(
    workload: Source,
    *,
    jobs: Sources = (),
    background: Sources = (),
    seeds: int = 1,
    baseline: str | None = None,
    **options: "Unpack[ReplayOptions]",
) -> Results:
    """Replays a workload under every combination of some lists, and ranks the outcomes."""
    return _call(
        _native.replay,
        options,
        ReplayOptions.__annotations__,
        jobs=_inputs.jobs(workload, jobs, background),
        single=False,
        seeds=seeds,
        baseline=baseline,
    )


def study(
    file: Path,
    *,
    seeds: int | None = None,
    executor: Literal["local", "slurm"] = "local",
    sbatch: Sequence[str] = (),
    tasks: int | None = None,
    **options: "Unpack[Saving]",
) -> Results:
    """Runs a study file. `sbatch` has one option in each item."""
    if executor not in ("local", "slurm"):
        raise InputError(f"`executor` is local or slurm, not {executor!r}")
    if executor == "local" and (sbatch or tasks):
        raise InputError('`sbatch` and `tasks` need executor="slurm"')
    return _call(
        _native.study,
        options,
        Saving.__annotations__,
        file=file,
        seeds=seeds,
        on_slurm=executor == "slurm",
        sbatch=sbatch,
        tasks=tasks,
    )


def curve(
    pattern: str,
    *,
    loads: Iterable[float] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0),
    nodes: int = 64,
    warm_up: str | None = None,
    measure: str | None = None,
    saturation: bool = True,
    **options: "Unpack[Options]",
) -> Results:
    """Measures latency and throughput against offered load. The table is `curve`."""
    return _call(
        _native.curve,
        options,
        Options.__annotations__,
        pattern=pattern.removeprefix("gen:"),
        loads=list(loads),
        nodes=nodes,
        warm_up=warm_up,
        measure=measure,
        saturation=saturation,
    )


def sensitivity(
    workload: Source,
    *,
    jobs: Sources = (),
    background: Sources = (),
    **options: "Unpack[Options]",
) -> Results:
    """Finds the latency and the loss of bandwidth that cost 1%, 5% and 10%, as the table `tolerance`."""
    listed = _inputs.jobs(workload, jobs, background)
    return _call(_native.sensitivity, options, Options.__annotations__, jobs=listed)


def inspect(
    workload: Source,
    *,
    set: Mapping[str, object] | None = None,
    out: Path | None = None,
    force: bool = False,
    progress: Progress = True,
) -> Inspection:
    """Says what a workload holds, and whether it can complete."""
    jobs, grid = [_inputs.job(workload)], _inputs.grid({}, set or {})
    with Listener(progress) as listener:
        found = _native.inspect(
            jobs=jobs, grid=grid, out=out, force=force, progress=listener
        )
    return Inspection(*found)


def open(folder: Path) -> Results:
    """The results that a command or a call has written to a folder."""
    return Results(_native.open(folder=folder))
