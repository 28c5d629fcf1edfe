"""The relatives of k-means, each against the usual Python package for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from psycopg.types.json import Jsonb

from bench.datasets import Dataset
from bench.harness import Bench, suite
from bench.results import Result, faster
from bench.timing import peak_megabytes

FIT = "kmeans.fit(%s, %s, %s, %s)"


def blobs(n_rows: int) -> np.ndarray:
    """Ten groups of unequal size and spread in eight dimensions, some of which overlap."""
    rng = np.random.default_rng(7)
    centers = rng.normal(0, 3, (10, 8))
    spreads = rng.uniform(0.7, 1.5, (10, 1))
    groups = rng.choice(10, n_rows, p=rng.dirichlet(np.full(10, 8)))
    return (centers[groups] + spreads[groups] * rng.standard_normal((n_rows, 8))).astype(np.float32)


def rings(n_rows: int) -> np.ndarray:
    """Even rows lie on a circle of radius 1, and odd rows on one of radius 0.25."""
    rng = np.random.default_rng(7)
    angles = rng.uniform(0, 2 * np.pi, n_rows)
    radii = np.where(np.arange(n_rows) % 2, 0.25, 1)[:, None]
    circles = radii * np.column_stack([np.cos(angles), np.sin(angles)])
    return (circles + rng.normal(0, 0.04, (n_rows, 2))).astype(np.float32)


def squared_distances(x: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return ((x[:, None].astype(np.float64) - centers[None]) ** 2).sum(axis=2)


def fuzzy_objective(x: np.ndarray, centers: np.ndarray) -> float:
    """At a fuzziness of 2, with the best memberships for these centres."""
    return float((1 / (1 / squared_distances(x, centers)).sum(axis=1)).sum())


def total_distance(x: np.ndarray, centers: np.ndarray) -> float:
    return float(np.sqrt(squared_distances(x, centers).min(axis=1)).sum())


def size_limits(n_rows: int, k: int) -> tuple[int, int]:
    return n_rows * 95 // (100 * k), n_rows * 105 // (100 * k)


def limited_inertia(x: np.ndarray, labels: np.ndarray) -> float:
    """Infinite if the split breaks the limits."""
    groups = [x[labels == label].astype(np.float64) for label in np.unique(labels)]
    least, most = size_limits(len(x), len(groups))
    if not all(least <= len(group) <= most for group in groups):
        return np.inf
    return sum(float(((group - group.mean(axis=0)) ** 2).sum()) for group in groups)


def adjusted_rand(truth: np.ndarray, labels: np.ndarray) -> float:
    from sklearn.metrics import adjusted_rand_score

    return float(adjusted_rand_score(truth, labels))


def ring_error(x: np.ndarray, labels: np.ndarray) -> float:
    return 1 - adjusted_rand(np.arange(len(x)) % 2, labels)


def scikit_fuzzy(x: np.ndarray, k: int, seed: int) -> Any:
    """It has no default stopping rule.  This one is that of its documentation's example."""
    from skfuzzy import cmeans

    return cmeans(x.T, k, 2, error=0.005, maxiter=1000, seed=seed)[0]


def k_means_constrained(x: np.ndarray, k: int, seed: int) -> Any:
    from k_means_constrained import KMeansConstrained

    return KMeansConstrained(k, *size_limits(len(x), k), random_state=seed).fit_predict(x)


def spectral_clustering(x: np.ndarray, k: int, seed: int) -> Any:
    """Its default affinity is dense, much slower, and does not part the rings."""
    import warnings

    from sklearn.cluster import SpectralClustering

    warnings.filterwarnings("ignore", "Graph is not fully connected")
    return SpectralClustering(k, affinity="nearest_neighbors", random_state=seed).fit_predict(x)


def faster_pam(x: np.ndarray, k: int, seed: int) -> Any:
    from kmedoids import fasterpam
    from sklearn.metrics import euclidean_distances

    return x[fasterpam(euclidean_distances(x), k, random_state=seed).medoids]


@dataclass(frozen=True)
class Contest:
    name: str
    who: str
    peer: Callable[[np.ndarray, int, int], Any]
    objective: Callable[[np.ndarray, np.ndarray], float]
    scores_labels: bool = False
    make: Callable[[int], np.ndarray] = blobs
    k: int = 10


CONTESTS = [
    Contest("fuzzy", "scikit-fuzzy", scikit_fuzzy, fuzzy_objective),
    Contest("medoids", "kmedoids", faster_pam, total_distance),
    Contest("sizes", "k-means-constrained", k_means_constrained, limited_inertia, True),
    Contest("spectral", "SpectralClustering", spectral_clustering, ring_error, True, rings, 2),
]


def options_for(name: str, dataset: Dataset, n_rows: int) -> dict[str, object]:
    least, most = size_limits(n_rows, dataset.k)
    by_name: dict[str, dict[str, object]] = {
        "sizes": {"min_size": least, "max_size": most},
        "medians": {"metric": "manhattan"},
        "huber": {"metric": "huber"},
        "trim": {"trim": 0.05},
        "radius": {"max_radius": 9},
    }
    return by_name.get(name, {"algorithm": name})


def fit_arguments(bench: Bench, dataset: Dataset, options: dict[str, object]) -> list[object]:
    table = bench.table(dataset)
    return [table.name, table.k, table.features, Jsonb({**table.options, **options})]


def predict(bench: Bench, arguments: list[object], dataset: Dataset) -> np.ndarray:
    """The labels of a dataset's rows, by a model that is fitted with these arguments."""
    table = bench.table(dataset)
    labels = f"array_agg(kmeans.predict((SELECT {FIT}), {table.columns}) ORDER BY id)"
    return np.array(bench.value(f"SELECT {labels} FROM {table.name}", arguments))


def generated(make: Callable[[int], np.ndarray], n_rows: int, k: int) -> Dataset:
    return Dataset(f"{make.__name__}_{n_rows}", partial(make, n_rows), k)


@suite("variants")
def against_peers(bench: Bench) -> Iterator[Result]:
    """Fuzzy c-means, k-medoids, size limits and spectral clustering are twice as fast as the usual
    package, at an objective no worse (for spectral, 1 less the adjusted Rand index)."""
    for contest in CONTESTS:
        for n_rows in (2000, 20000):
            if not (bench.wants(contest.name) or bench.wants(f"{contest.name}_{n_rows}")):
                continue
            dataset = generated(contest.make, n_rows, contest.k)
            arguments = fit_arguments(bench, dataset, options_for(contest.name, dataset, n_rows))
            ours = bench.sql(f"SELECT {FIT} IS NULL", arguments)
            if contest.scores_labels:
                result = predict(bench, arguments, dataset)
            else:
                result = bench.centers(FIT, arguments)
            ours.objective = contest.objective(bench.array(dataset), result)
            theirs = bench.peer(contest.who, contest.peer, dataset, contest.objective)
            yield faster(f"{contest.name}_{n_rows}", ours, theirs, by=2)


@suite("variants-large")
def million_rows(bench: Bench) -> Iterator[Result]:
    """Every variant fits a million rows within a maintenance_work_mem of 16 MB, plus 32 MB.  Times
    are against plain k-means."""
    names = ["medians", "huber", "trim", "medoids", "fuzzy", "sizes", "radius"]
    cases = [(name, generated(blobs, 10**6, 10)) for name in names]
    cases += [(name, generated(rings, 10**6, 2)) for name in ("kernel", "spectral")]
    query = f"SELECT set_config('maintenance_work_mem', '16MB', true), {FIT} IS NULL"
    for name, dataset in cases:
        if not bench.wants(name):
            continue
        arguments = fit_arguments(bench, dataset, options_for(name, dataset, 10**6))
        plain = bench.sql(query, fit_arguments(bench, dataset, {}), "plain k-means")
        megabytes = peak_megabytes(query, arguments)
        ours = bench.sql(query, arguments)
        yield Result(name, megabytes <= 16 + 32, f"{megabytes:.0f} MB", ours, plain)


@suite("curves")
def curved_clusters(bench: Bench) -> Iterator[Result]:
    """Spectral defaults reach an adjusted Rand index of 0.99 on the SIPU sets jain and spiral, on
    all rows and on one in five held out."""
    if bench.data_folder is None:
        yield Result("all", None, "not run: name the folder of public sets with --data")
        return
    for name in filter(bench.wants, ["jain", "spiral"]):
        x = np.loadtxt(bench.data_folder / "sipu" / f"{name}.data.gz", np.float32)
        truth = np.loadtxt(bench.data_folder / "sipu" / f"{name}.labels0.gz")
        whole = Dataset(name, x.copy, len(set(truth)))
        is_held = np.arange(len(x)) % 5 == 0
        part = replace(whole, name=f"{name}_part", make=x[~is_held].copy)
        for case, dataset, scored in ((name, whole, ...), (f"{name}, held out", part, is_held)):
            arguments = fit_arguments(bench, dataset, {"algorithm": "spectral", "scale": "auto"})
            index = adjusted_rand(truth[scored], predict(bench, arguments, whole)[scored])
            yield Result(case, index >= 0.99, f"{index:.3f}")
