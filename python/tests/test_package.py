"""The installed package, against the command and against closed forms."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any

import nbclient
import nbformat
import networkx as nx
import polars as pl
import pytest
import tracewind as tw
from polars.testing import assert_frame_equal

ROOT = Path(__file__).parents[2]
SHIFT = "gen:shift,ranks=72,by=8,bytes=64KiB"
# Nothing is shared, and a message of n bytes takes 1000 + n nanoseconds.
IDEAL: dict[str, Any] = {
    "model": "ideal",
    "set": {
        "ideal": {"latency": "1 us", "bandwidth": "1 GB/s"},
        "node.overhead": "0 ns",
    },
}


def command(*words: object) -> subprocess.CompletedProcess[str]:
    line = [sys.executable, "-m", "tracewind", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def printed(*words: object) -> Any:
    return json.loads(command(*words, "--json").stdout)


def took(results: tw.Results) -> Any:
    return results.runs["completion_time_ns"].item()


def test_every_table_and_the_report_are_the_commands(tmp_path: Path) -> None:
    options = [
        "--routing",
        "minimal,ugal",
        "--set",
        "link.latency=20 ns,90 ns",
        "--seeds",
        2,
    ]
    assert (
        command("compare", SHIFT, *options, "--out", tmp_path, "--report").returncode
        == 0
    )
    latencies = {"link.latency": ["20 ns", "90 ns"]}
    results = tw.compare(SHIFT, routing=["minimal", "ugal"], set=latencies, seeds=2)
    opened = tw.open(tmp_path)
    assert {file.stem for file in tmp_path.glob("*.parquet")} == set(results.tables)
    for name in results.tables:
        assert_frame_equal(results[name], pl.read_parquet(tmp_path / f"{name}.parquet"))
        assert_frame_equal(results[name], opened[name], check_exact=True)
    assert results.report().html == (tmp_path / "report.html").read_text()


def test_the_other_calls_give_the_commands_numbers() -> None:
    assert tw.run(SHIFT).runs.to_dicts() == [printed("run", SHIFT)]
    trace = ROOT / "traces/is-A-64.tar.zst"
    assert tw.inspect(trace).counts == printed("inspect", trace)
    curve = tw.curve("uniform", loads=[0.2], saturation=False).curve
    assert curve.to_dicts() == printed(
        "curve", "uniform", "--loads=0.2", "--no-saturation"
    )
    job = "gen:allreduce,ranks=16,bytes=8"
    assert (
        tw.sensitivity(job).sensitivity.to_dicts()
        == printed("sensitivity", job)["points"]
    )


def test_a_wait_without_ids_is_for_all_and_namesakes_keep_their_traffic() -> None:
    first, second = tw.Builder(2), tw.Builder(3)
    sender = first.rank(0)
    sender.send(1, 10**6, block=False)
    sender.wait()
    sender.compute(1e5)
    first.rank(1).recv(0)
    second.rank(2).send(0, 8)
    second.rank(0).recv(2)
    # A megabyte takes 80 us at 100 Gb/s.
    assert tw.run(first).runs["completion_time_ns"][0] > 8e4 + 1e5
    traffic = tw.run(first, jobs=[second]).traffic
    assert dict(traffic["workload", "bytes"].rows()) == {"built": 10**6, "built 2": 8}


def test_the_results_of_the_first_release_open() -> None:
    folder = ROOT / "tests/results-v1"
    assert_frame_equal(tw.open(folder).runs, pl.read_parquet(folder / "runs.parquet"))


def test_a_study_goes_on_from_runs_that_the_command_saved(tmp_path: Path) -> None:
    file, out = tmp_path / "study.toml", tmp_path / "out"
    file.write_text(f'workloads = ["{SHIFT}"]\nrouting = ["minimal", "ugal"]')
    assert tw.study(file, out=out).runs.height == 2
    assert (
        "2 of 4 runs are saved"
        in command("study", file, "--seeds=2", "--out", out).stderr
    )


@pytest.mark.skipif(
    "SLURM_CONF" not in os.environ or not shutil.which("sbatch"), reason="Slurm"
)
def test_slurms_tasks_start_the_package(tmp_path: Path) -> None:
    file = tmp_path / "study.toml"
    file.write_text(f'workloads = ["{SHIFT}"]\nrouting = ["minimal", "ugal"]')
    remote = tw.study(file, out=tmp_path / "out", executor="slurm")
    assert_frame_equal(remote.runs, tw.study(file).runs)


@pytest.mark.parametrize("seed", range(8))
def test_a_token_round_a_ring_takes_the_sum_of_its_steps(seed: int) -> None:
    random = Random(seed)
    ranks, is_graph = random.randint(2, 9), seed % 2 == 1
    job, expected = tw.Builder(ranks, graph=is_graph), 0
    for number in range(ranks):
        rank, size, time = (
            job.rank(number),
            random.randint(1, 4000),
            random.randint(1, 9000),
        )
        before = [rank.recv(number - 1)] if number else []
        work = rank.compute(time, after=before if is_graph else [])
        rank.send((number + 1) % ranks, size, after=[work] if is_graph else [])
        expected += time + 1000 + size
    job.rank(0).recv(ranks - 1)
    assert took(tw.run(job, **IDEAL)) == expected


def test_what_does_not_block_overlaps() -> None:
    job = tw.Builder(2)
    fetch = job.rank(0).get(1, 3000, block=False)
    job.rank(0).compute(4000)
    job.rank(0).wait(fetch)
    job.rank(0).compute(10)
    assert took(tw.run(job, **IDEAL)) == 2 * 1000 + 3000 + 10


def test_a_frame_of_any_types_is_counted() -> None:
    frame = pl.DataFrame(
        {
            "rank": pl.Series([0, 1, 1, 0, 2, 2], dtype=pl.UInt8),
            "op": pl.Series(
                ["isend", "recv", "put", "bcast", "bcast", "wait"], dtype=pl.Categorical
            ),
            "peer": [1, None, 2, 2, 2, None],
            "bytes": [100, None, 7, 64, 64, None],
            "comm": [None, None, None, 0, 0, None],
        }
    )
    for table in (frame, frame.to_pandas()):
        found = tw.inspect(tw.Workload(table, communicators=[[0, 2]]))
        assert (found.counts["p2p_bytes"], found.counts["put_bytes"]) == (100, 7)
        broadcast = found.traffic.filter(pl.col("collective_bytes") > 0)
        assert broadcast.select("from_rank", "to_rank", "collective_bytes").rows() == [
            (2, 0, 64)
        ]


@pytest.mark.parametrize(
    ("members", "message"),
    [([1, 2], "rank 0 is not in communicator 0"), ([0, 2], "the peer, rank 1, is not")],
)
def test_both_ends_of_a_message_are_in_its_communicator(
    members: list[int], message: str
) -> None:
    frame = pl.DataFrame(
        {"rank": [0, 1, 2], "op": ["send", "recv", "barrier"], "peer": [1, 0, None]}
    ).with_columns(bytes=8, comm=0)
    with pytest.raises(tw.InputError, match=f"record 1: {message}"):
        tw.inspect(tw.Workload(frame, communicators=[members]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"op": ["compute", "sned"]},
            "record 2: unknown operation `sned`; did you mean `send`",
        ),
        ({"rank": [0, -1]}, "record 2: `rank` is -1"),
        ({"rank": [0.0, 0.5]}, "the column `rank` holds"),
        ({"time_ns": [1.0, float("nan")]}, "record 2: `time_ns` is NaN"),
        (
            {"op": ["compute", "send"], "time_ns": [1, 0]},
            "record 2: it needs a value for `peer`",
        ),
        ({"byte": [1, 1]}, "unknown column `byte`"),
        ({"id": [1, 2], "after": [None, 3]}, "record 2: `after` has 3"),
    ],
)
def test_a_bad_frame_is_refused_with_its_place(
    columns: dict[str, Any], message: str
) -> None:
    frame = pl.DataFrame(
        {"rank": [0, 0], "op": ["compute"] * 2, "time_ns": [1, 1]} | columns
    )
    with pytest.raises(tw.InputError, match=message):
        tw.Workload(frame)


def test_errors_have_the_commands_kinds_and_messages() -> None:
    with pytest.raises(tw.InputError) as caught:
        tw.run(SHIFT, routing="valient")
    assert (
        command("run", SHIFT, "--routing=valient").stderr == f"error: {caught.value}\n"
    )
    with pytest.raises(tw.StallError):
        tw.run(pl.DataFrame({"rank": [0, 1], "op": ["recv", "recv"], "peer": [1, 0]}))
    with pytest.raises(tw.InputError, match="`bytes` is 1.5"):
        tw.Builder(2).rank(0).send(1, 1.5)  # type: ignore[arg-type]
    with pytest.raises(tw.InputError, match="`link.latency` is given twice"):
        tw.run(SHIFT, set={"link.latency": "5 ns", "link": {"latency": "9 ns"}})
    with pytest.raises(TypeError, match="rooting"):
        tw.run(SHIFT, rooting="ugal")  # type: ignore[call-arg]


def test_a_dict_is_a_machine_file(tmp_path: Path) -> None:
    file = tmp_path / "machine.toml"
    file.write_text(
        'preset = "hyperx"\n[topology]\nwidths = [4, 6]\nnodes_per_router = 3'
    )
    machine = {
        "preset": "hyperx",
        "topology": {"widths": [4, 6], "nodes_per_router": 3},
    }
    assert took(tw.run(SHIFT, machine=machine)) == took(tw.run(SHIFT, machine=file))


def test_a_graph_and_a_frame_are_an_edge_list(tmp_path: Path) -> None:
    graph, file = nx.petersen_graph(), tmp_path / "edges.csv"
    edges = pl.DataFrame(list(graph.edges), schema=["source", "target"], orient="row")
    edges.write_csv(file)
    times = tw.compare("gen:alltoall,ranks=10", machine=[graph, edges, file]).runs
    assert times.height == 3
    assert times["completion_time_ns"].n_unique() == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_machine_may_not_take_the_name_of_another(order: int) -> None:
    machines = ["torus", {"name": "torus", "preset": "hyperx"}][::order]
    with pytest.raises(tw.InputError, match="two values that are called `torus`"):
        tw.compare(SHIFT, machine=machines)


@pytest.mark.parametrize("us", ["{} us".format, timedelta(microseconds=1).__mul__])
def test_frames_place_ranks_and_choose_routes(us: Any) -> None:
    edges = pl.DataFrame(
        [("a", "b", us(1)), ("a", "c", us(3)), ("c", "b", us(4))]
        + [("h,1", "a", None), ("h2", "b", None), ("h3", "b", None)],
        schema=["source", "target", "latency"],
        orient="row",
    )

    def time(rows: list[tuple[str, str, str]]) -> Any:
        back = [("b", "h,1", "a"), ("a", "h3", "b")]
        tables = pl.DataFrame(
            rows + back, schema=["switch", "host", "next"], orient="row"
        )
        job = tw.Builder(2)
        job.rank(0).send(1, 8)
        job.rank(1).recv(0)
        settings = {"topology.tables": tables, "switch.latency": "0 ns"}
        placement = pl.DataFrame({"rank": [1, 0], "host": ["h2", "h,1"]})
        return took(
            tw.run(
                job, machine=edges, routing="table", placement=placement, set=settings
            )
        )

    detour = time([("a", "h2", "c"), ("c", "h2", "b")]) - time([("a", "h2", "b")])
    assert detour == pytest.approx(3000 + 4000 - 1000)
    with pytest.raises(tw.InputError, match="record 1: the machine has no switch `d`"):
        time([("a", "h2", "d")])


@pytest.mark.parametrize("call", [tw.run, tw.sensitivity])
def test_other_threads_run_and_ctrl_c_stops_the_work(call: Any, tmp_path: Path) -> None:
    # A shell starts a background command with Ctrl-C ignored.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    began = threading.Event()

    def interrupt() -> None:
        began.wait()
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        call(
            "gen:alltoall,ranks=1024,bytes=100MB",
            out=tmp_path,
            progress=lambda stage, _: began.set() if "runs" in stage else None,
        )
    assert not list(tmp_path.glob("*.parquet"))


def test_names_stay_text_in_a_notebook() -> None:
    results = tw.compare(tw.Job(SHIFT, name="<b>job</b>"), routing="minimal,ugal")
    for page in (results._repr_html_(), results.report()._repr_html_()):
        assert "ugal" in page
        assert "<b>job" not in page


def test_the_notebook_runs() -> None:
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)  # type: ignore[no-untyped-call]
    nbclient.NotebookClient(notebook, timeout=600).execute()
    shown = [
        out["data"]
        for cell in notebook.cells
        for out in cell.get("outputs", [])
        if "data" in out
    ]
    pages = [data["text/html"] for data in shown if "text/html" in data]
    assert "valiant" in pages[0]
    assert any(page.startswith("<iframe") for page in pages)


def test_results_whose_folder_was_replaced_say_so(tmp_path: Path) -> None:
    first = tw.run("gen:shift,ranks=8", out=tmp_path / "out")
    second = tw.run("gen:shift,ranks=16", out=tmp_path / "out", force=True)
    assert second.ranks.height == 16
    with pytest.raises(tw.InputError, match="no longer holds"):
        first["ranks"]


def test_a_duration_is_its_nanoseconds() -> None:
    times = pl.Series([timedelta(milliseconds=2)])
    frame = pl.DataFrame({"rank": [0], "op": ["compute"], "time_ns": times})
    assert tw.run(frame).runs["completion_time_ns"][0] == 2e6
