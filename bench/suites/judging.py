"""Scoring clusters, and choosing their number."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from psycopg.types.json import Jsonb

from bench.datasets import FASHION10, GEO, SEGMENTS, SENSORS, Dataset
from bench.harness import Bench, suite
from bench.results import Result, within
from bench.suites.quality import NO_DATA, labelled_set

EXACT_ROWS = 20_000
KNOWN_K = ["s1", "s2", "a1", "a2", "unbalance"]


def first_rows(dataset: Dataset) -> Dataset:
    return Dataset(f"{dataset.name}_20k", lambda: dataset.make()[:EXACT_ROWS], dataset.k)


def scikit_learn_silhouette(labels: np.ndarray, x: np.ndarray, k: int, seed: int) -> float:
    from sklearn.metrics import silhouette_score

    return float(silhouette_score(x, labels[: len(x)]))


@suite("silhouette")
def exact_silhouette(bench: Bench) -> Iterator[Result]:
    """evaluate, with the exact silhouette of 20,000 rows, is 2x faster than scikit-learn's
    silhouette alone."""
    for dataset in map(first_rows, bench.select([SEGMENTS, GEO, SENSORS, FASHION10])):
        table, model = bench.table(dataset), bench.model(dataset)
        evaluate = f"kmeans.evaluate({model}, '{table.name}')"
        predictions = f"SELECT kmeans.predict({model}, {table.point}) FROM {table.name} ORDER BY id"
        labels = np.array([row[0] for row in bench.conn.execute(predictions)])
        ours = bench.sql(f"SELECT silhouette FROM {evaluate}")
        theirs = bench.peer("scikit-learn", partial(scikit_learn_silhouette, labels), dataset, None)
        is_exact = bench.value(f"SELECT silhouette_se = 0 FROM {evaluate}")
        yield Result(
            dataset.name, is_exact and 2 * ours.seconds <= theirs.seconds, "", ours, theirs
        )


@suite("choose_k")
def choosing_k(bench: Bench) -> Iterator[Result]:
    """choose_k from 2 to 12 takes at most 5x one train on segments, and recommends the true k of
    five SIPU sets from a range up to twice that k, with each of 5 seeds."""
    call = "SELECT k FROM kmeans.choose_k(%s, 2, %s, %s, %s) WHERE recommended"
    if bench.wants(SEGMENTS.name):
        table = bench.table(SEGMENTS)
        ours = bench.sql(call, [table.name, 12, table.features, Jsonb(table.options)])
        yield within(table.name, ours, replace(bench.train(SEGMENTS), who="train"), 5)
    if bench.data_folder is None:
        yield NO_DATA
        return
    for name in filter(bench.wants, KNOWN_K):
        table = bench.table(labelled_set(bench.data_folder / "sipu", name)[0])
        for scale in ("auto", "none"):
            arguments = [table.name, 2 * table.k, table.features]
            found = [
                bench.value(call, [*arguments, Jsonb({"scale": scale, "seed": seed})])
                for seed in range(1, 6)
            ]
            yield Result(
                f"{name}, scale {scale}", set(found) == {table.k}, f"{found} for {table.k}"
            )
