"""Shapes of data other than the reference workloads."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bench import peers
from bench.datasets import Dataset
from bench.harness import Bench, suite
from bench.results import Result, faster
from bench.workloads import mixture


def blobs(name: str, rows: int, dimensions: int, k: int, column_type: str = "real") -> Dataset:
    make = partial(mixture, rows, dimensions, k + k // 2, 4 / dimensions**0.25, 11)
    return Dataset(name, make, k, column_type)


def duplicates() -> np.ndarray:
    """A million rows with 500 distinct values, a few of them very common."""
    picks = np.random.default_rng(12).zipf(1.3, 1_000_000) % 500
    return mixture(500, 6, 20, 3.0, 12)[picks]


def uniform(rows: int, dimensions: int) -> np.ndarray:
    return np.random.default_rng(13).random((rows, dimensions), np.float32)


SHAPES = [
    blobs("dims_1", 1_000_000, 1, 37),
    blobs("dims_3", 1_000_000, 3, 37),
    blobs("dims_17", 500_000, 17, 37),
    blobs("dims_100", 100_000, 100, 37),
    blobs("dims_1536", 20_000, 1536, 37),
    blobs("k_2", 1_000_000, 17, 2),
    blobs("k_2_dims_100", 100_000, 100, 2),
    blobs("k_4096", 100_000, 17, 4096),
    blobs("float8_columns", 1_000_000, 5, 12, "float8"),
    blobs("numeric_columns", 1_000_000, 5, 12, "numeric"),
    blobs("float8_array", 100_000, 100, 37, "float8[]"),
    blobs("vector_column", 100_000, 100, 37, "vector"),
    Dataset("duplicates", duplicates, 37),
    Dataset("uniform_3", partial(uniform, 500_000, 3), 37),
    Dataset("uniform_100", partial(uniform, 50_000, 100), 37),
]


@suite("shapes")
def other_shapes(bench: Bench) -> Iterator[Result]:
    """On other dimensions, k, column types and structure, default train is 2x scikit-learn's speed,
    with inertia no higher."""
    for dataset in bench.select(SHAPES):
        if dataset.column_type == "vector" and not bench.has_extension("vector"):
            yield Result(dataset.name, None, "not run: this installation has no pgvector")
            continue
        theirs = bench.peer("scikit-learn", peers.scikit_learn, dataset)
        yield faster(dataset.name, bench.train(dataset), theirs, 2)
