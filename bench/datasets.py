"""A matrix with its k and the way that it is stored, and the objective that all sides are given."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench import workloads


@dataclass(frozen=True)
class Dataset:
    name: str
    make: Callable[[], np.ndarray]
    k: int
    column_type: str = "real"
    metric: str = "euclidean"


REFERENCE = [Dataset(name, make, k) for name, (make, k) in workloads.WORKLOADS.items()]
SEGMENTS, GEO, SENSORS, FASHION10, FASHION256, PATCHES = REFERENCE


def sorted_rows(dataset: Dataset) -> np.ndarray:
    x = dataset.make()
    return x[x[:, 0].argsort()]


SORTED_SEGMENTS = Dataset("segments_sorted", lambda: sorted_rows(SEGMENTS), SEGMENTS.k)


@dataclass(frozen=True)
class Table:
    """A loaded dataset: an id, and either columns x1 to xd or one array or vector v."""

    name: str
    features: list[str]
    k: int
    metric: str

    @property
    def columns(self) -> str:
        return ", ".join(self.features)

    @property
    def point(self) -> str:
        return "v" if self.features == ["v"] else f"ARRAY[{self.columns}]"

    @property
    def options(self) -> dict[str, object]:
        """What makes the extension cluster the very numbers that the peers get."""
        unscaled = {"scale": "none"} if len(self.features) > 1 else {}
        return {**unscaled, **({} if self.metric == "euclidean" else {"metric": self.metric})}


def inertia(x: np.ndarray, centers: np.ndarray) -> float:
    """The sum over all rows of the squared distance to the nearest centre, in float64."""
    centers = np.asarray(centers, np.float64)
    halved_norms = (centers**2).sum(axis=1) / 2
    total = 0.0
    step = max(256, 500_000 // max(centers.shape))
    for start in range(0, len(x), step):
        rows = x[start : start + step].astype(np.float64)
        products = rows @ centers.T
        products -= halved_norms
        rows -= centers[products.argmax(axis=1)]
        total += float(np.vdot(rows, rows))
    return total


def cosine_inertia(x: np.ndarray, centers: np.ndarray) -> float:
    """The sum of 1 - cos, which between unit vectors is half the squared distance."""
    unit_x, unit_centers = (m / np.linalg.norm(m, axis=1, keepdims=True) for m in (x, centers))
    return inertia(unit_x, unit_centers) / 2


OBJECTIVES = {"euclidean": inertia, "cosine": cosine_inertia}
