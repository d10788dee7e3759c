"""Turns Python's values into the texts and frames that the native module takes."""

import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import polars as pl

from ._errors import InputError
from ._frames import Table, is_table, sent
from ._workload import Builder, Workload

Path = str | os.PathLike[str]


class Job:
    """A workload with the options that the command takes after `@`, such as `start="1 ms"`."""

    def __init__(
        self, workload: "Path | Workload | Builder | Table", **options: object
    ) -> None:
        self.workload, self.options = workload, options


Source = Path | Workload | Builder | Job | pl.DataFrame | pl.LazyFrame


def job(source: object, **options: object) -> dict[str, object]:
    if isinstance(source, Job):
        return job(source.workload, **(source.options | options))
    if isinstance(source, Builder):
        source = source.build()
    elif is_table(source):
        source = Workload(source)
    listed = [(key, _value(value, "listed")) for key, value in options.items()]
    if isinstance(source, Workload):
        return {"name": source.name, "built": source._built, "options": listed}
    if isinstance(source, os.PathLike):
        return {"name": os.path.join(source).replace("@", "@@"), "options": listed}
    if isinstance(source, str):
        return {"name": source, "options": listed}
    raise InputError(
        f"a workload is a text, a path, a frame or a Workload, not {source!r:.60}"
    )


def jobs(first: object, others: object, background: object) -> list[dict[str, object]]:
    foreground = [job(source) for source in [first, *_listed(others)]]
    listed = foreground + [job(it, background=True) for it in _listed(background)]
    # Tables tell workloads apart by name, and most that are built have the default one.
    namesakes: dict[object, list[object]] = {}
    for entry in (it for it in listed if "built" in it):
        known = namesakes.setdefault(entry["name"], [])
        if entry["built"] not in known:
            known.append(entry["built"])
        if nth := known.index(entry["built"]):
            entry["name"] = f"{entry['name']} {nth + 1}"
    return listed


def grid(options: Mapping[str, object], settings: Mapping[str, object]) -> list[object]:
    """Each key with its values, or with a text that lists them as on the command line."""
    given = {key: value for key, value in options.items() if value is not None}
    axes: list[object] = [(key, _values(key, values)) for key, values in given.items()]
    for key, value in _flattened(settings):
        if key.removesuffix(".scheme") in given:
            raise InputError(f"`{key}` is given twice")
        given[key.removesuffix(".scheme")] = value
        listed = _listed(value)
        is_text = not any(
            _is_object(it) or isinstance(it, os.PathLike) for it in listed
        )
        axes.append(
            (key, ",".join(map(_text, listed)) if is_text else _values(key, value))
        )
    return axes


def _is_graph(value: object) -> bool:
    return type(value).__module__.startswith("networkx") or hasattr(
        value, "is_multigraph"
    )


def _is_object(value: object) -> bool:
    return is_table(value) or _is_graph(value) or isinstance(value, Mapping)


def _listed(value: object) -> list[object]:
    if (
        isinstance(value, Iterable)
        and not isinstance(value, str)
        and not _is_object(value)
    ):
        return list(value)
    return [] if value is None else [value]


def _values(key: str, values: object) -> object:
    if isinstance(values, str):
        return values
    listed = _listed(values)
    stem = {"placement": "listed", "topology.tables": "tables"}.get(key, key)
    names = (
        [stem]
        if len(listed) == 1
        else [f"{stem} {at + 1}" for at in range(len(listed))]
    )
    return [_value(value, name) for value, name in zip(listed, names, strict=True)]


def _value(value: object, name: str) -> object:
    if _is_graph(value):
        return _machine({"edges": value}, name)
    if isinstance(value, Mapping):
        return _machine(value, name)
    if is_table(value):
        return {"name": name, "frame": sent(value, name, with_units=True)}
    return _text(value)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | Real):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Iterable) and not _is_object(value):
        return f"[{', '.join(map(_text, value))}]"
    raise InputError(f"{value!r:.60} is not a text, a number or a list of them")


def _flattened(
    settings: Mapping[str, object], prefix: str = ""
) -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and key != "machine":
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", "auto" if value is None else value


def _machine(description: Mapping[str, Any], name: str) -> dict[str, object]:
    settings = dict(description)
    edges, hosts = settings.pop("edges", None), settings.pop("hosts", None)
    name = settings.pop("name", None) or (_is_graph(edges) and edges.name) or name
    if _is_graph(edges):
        edges, marked = _edges(edges, name)
        hosts = (marked or None) if hosts is None else hosts
    machine: dict[str, object] = {
        "name": name,
        "hosts": None if hosts is None else [str(host) for host in _listed(hosts)],
        "settings": [(key, _value(value, key)) for key, value in _flattened(settings)],
    }
    if edges is not None:
        machine["edges"] = sent(edges, name, with_units=True)
    return machine


def _edges(graph: Any, name: str) -> tuple[pl.DataFrame, list[object]]:
    """A NetworkX graph's edges with their attributes, and its nodes that have `host=True`."""
    if lonely := [node for node, degree in graph.degree if degree == 0]:
        raise InputError(f"{name}: `{lonely[0]}` has no link")
    if len({str(node) for node in graph}) < len(graph):
        raise InputError(f"{name}: two nodes have the same name as text")
    records = [
        {
            str(key): str(value)
            for key, value in {**data, "source": a, "target": b}.items()
        }
        for a, b, data in graph.edges(data=True)
    ]
    hosts = [node for node, is_host in graph.nodes(data="host") if is_host]
    return pl.DataFrame(records, infer_schema_length=None), hosts
