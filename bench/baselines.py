"""What it costs PostgreSQL just to read a table, or to hand its rows to a client."""

import subprocess
from dataclasses import replace

from bench.datasets import Dataset
from bench.harness import Bench
from bench.results import Result, duration, faster, fastest, no_worse
from bench.timing import Timing

ALWAYS_PARALLEL = {"parallel_setup_cost": 0, "min_parallel_table_scan_size": 0, "jit": "off"}


def bare_read(bench: Bench, dataset: Dataset) -> Timing:
    """The cheapest scan that reaches every value, since this time is taken off ours."""
    if (dataset.name, "bare read") not in bench.measured:
        table = bench.table(dataset)
        last = "v[1]" if table.features == ["v"] else table.features[-1]
        with bench.settings(**ALWAYS_PARALLEL):
            timing = bench.sql(f"SELECT count({last}) FROM {table.name}", who="bare read")
        bench.measured[dataset.name, "bare read"] = timing
    return bench.measured[dataset.name, "bare read"]


def column_sum(bench: Bench, dataset: Dataset) -> Timing:
    table = bench.table(dataset)
    forms = [f"sum({' + '.join(table.features)})", ", ".join(f"sum({f})" for f in table.features)]
    return fastest(*(bench.sql(f"SELECT {f} FROM {table.name}", who="sum") for f in forms))


def binary_copy(bench: Bench, dataset: Dataset) -> Timing:
    """The bytes are thrown away, so a peer is not charged for making a matrix of them."""
    table = bench.table(dataset)
    command = ["psql", "-Xc", f"COPY {table.name} ({table.columns}) TO STDOUT (FORMAT binary)"]

    def copy() -> None:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    return bench.reusable(dataset, "COPY", lambda: bench.time(copy, "COPY"))


def against_export(bench: Bench, dataset: Dataset, rival: Timing) -> Result:
    """Our quickest effort whose inertia is no higher, against the peer plus a binary COPY."""
    efforts = [
        bench.train(dataset, "kmeans effort low", effort="low"),
        bench.train(dataset),
        bench.train(dataset, "kmeans effort high", effort="high"),
    ]
    copy = binary_copy(bench, dataset)
    theirs = replace(rival, who=f"{rival.who} + COPY", seconds=rival.seconds + copy.seconds)
    ours = fastest(*([effort for effort in efforts if no_worse(effort, theirs)] or efforts))
    return faster(dataset.name, ours, theirs, 2, f"{ours.who}; COPY {duration(copy.seconds)}")
