"""What it costs PostgreSQL just to read a table, or to hand its rows to a client."""

import subprocess

from bench.datasets import Dataset
from bench.harness import Bench
from bench.results import fastest
from bench.timing import Timing

ALWAYS_PARALLEL = {"parallel_setup_cost": 0, "min_parallel_table_scan_size": 0, "jit": "off"}


def bare_read(bench: Bench, dataset: Dataset) -> Timing:
    """The cheapest scan that reaches every value: more would be a gift to us where it is deducted."""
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
