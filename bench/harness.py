"""What a benchmark is written with: tables, timed statements, timed peers and verdicts."""

import json
import multiprocessing
import statistics
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from psycopg.types.json import Jsonb

from bench import workloads
from bench.datasets import OBJECTIVES, Dataset, Table
from bench.results import Result
from bench.timing import Repeats, Timing, time_peer


@dataclass(frozen=True)
class Suite:
    name: str
    goal: str
    run: Callable[["Bench"], Iterable[Result]]
    by_default: bool


SUITES: dict[str, Suite] = {}


def suite(name: str, by_default: bool = True) -> Callable[[Any], Any]:
    """Declares a benchmark: a function that yields results, whose docstring states the goal."""

    def register(function: Any) -> Any:
        SUITES[name] = Suite(name, " ".join(function.__doc__.split()), function, by_default)
        return function

    return register


class Bench:
    def __init__(
        self,
        directory: Path,
        only: list[str],
        repeats: Repeats,
        reuse_peers_over: float | None,
        data_folder: Path | None,
    ) -> None:
        self.directory = directory
        self.only = only
        self.repeats = repeats
        self.reuse_peers_over = reuse_peers_over
        self.data_folder = data_folder
        self.conn = psycopg.connect(autocommit=True, prepare_threshold=None)
        # Everything measured, by dataset: several targets share a measurement, and the chart all.
        self.measured: dict[tuple[str, str], Timing] = {}

    def wants(self, case: str) -> bool:
        return not self.only or case in self.only

    def select(self, datasets: Iterable[Dataset]) -> list[Dataset]:
        return [dataset for dataset in datasets if self.wants(dataset.name)]

    def value(self, query: Any, parameters: Any = None) -> Any:
        """The first column of the first row, if the statement returns one."""
        cursor = self.conn.execute(query, parameters)
        row = cursor.fetchone() if cursor.description else None
        return row[0] if row else None

    def has_extension(self, name: str) -> bool:
        """Creates the extension if the installation has it."""
        if not self.value("SELECT true FROM pg_available_extensions WHERE name = %s", [name]):
            return False
        self.conn.execute(f"CREATE EXTENSION IF NOT EXISTS {name}")
        return True

    @contextmanager
    def settings(self, **settings: object) -> Iterator[None]:
        for name, value in settings.items():
            self.conn.execute("SELECT set_config(%s, %s, false)", [name, str(value)])
        try:
            yield
        finally:
            for name in settings:
                self.conn.execute(f"RESET {name}")

    def array_file(self, dataset: Dataset) -> Path:
        path = self.directory / "arrays" / f"{dataset.name}.npy"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            np.save(path.with_suffix(".part.npy"), dataset.make())
            path.with_suffix(".part.npy").rename(path)
        return path

    def array(self, dataset: Dataset) -> np.ndarray:
        return np.load(self.array_file(dataset), mmap_mode="r")

    def derive(self, name: str, query: str) -> str:
        """Stores a query's rows as a table, unless an earlier run has."""
        if not self.value("SELECT to_regclass(%s)", [name]):
            self.conn.execute(f"CREATE TABLE {name} AS {query}")
            self.conn.execute(f"VACUUM (FREEZE, ANALYZE) {name}")
            self.conn.execute("CHECKPOINT")
        return name

    def table(self, dataset: Dataset) -> Table:
        """Loads the dataset, unless an earlier run has."""
        x = self.array(dataset)
        features = [f"x{i + 1}" for i in range(x.shape[1])] if x.shape[1] <= 32 else ["v"]
        if not self.value("SELECT to_regclass(%s)", [dataset.name]):
            workloads.load(self.conn, "loading", x)
            if dataset.column_type == "real":
                self.conn.execute(f"ALTER TABLE loading RENAME TO {dataset.name}; CHECKPOINT")
            else:
                casts = ", ".join(f"{name}::{dataset.column_type}" for name in features)
                self.derive(dataset.name, f"SELECT id, {casts} FROM loading")
        return Table(dataset.name, features, dataset.k, dataset.metric)

    def time(self, work: Callable[[], object], who: str = "kmeans") -> Timing:
        """The median time.  A first run warms the caches, and counts only if it is the only one."""
        seconds, _ = replace(self.repeats, most=self.repeats.most + 1).run(lambda _: work())
        counted = seconds[1:] or seconds
        return Timing(who, statistics.median(counted), runs=len(counted))

    def sql(self, query: str, parameters: Any = None, who: str = "kmeans") -> Timing:
        return self.time(lambda: self.conn.execute(query, parameters), who)

    def centers(self, model: str, parameters: Any = None) -> np.ndarray:
        """The centres of the model that an SQL expression gives."""
        query = f"SELECT center FROM kmeans.centers({model}) ORDER BY cluster_id"
        return np.array([row[0] for row in self.conn.execute(query, parameters)])

    def score(self, dataset: Dataset, centers: np.ndarray) -> float:
        """Our centres are scored just as a peer's are: we do not take the extension's word."""
        return OBJECTIVES[dataset.metric](self.array(dataset), centers)

    def train_call(self, dataset: Dataset, **options: object) -> tuple[str, list[object]]:
        """A statement that trains the model "<dataset>_model", and its parameters."""
        table = self.table(dataset)
        return "SELECT iterations FROM kmeans.train(%s, %s, %s, %s, %s)", [
            f"{table.name}_model",
            table.name,
            table.k,
            table.features,
            Jsonb({**table.options, **options}),
        ]

    def train(self, dataset: Dataset, who: str = "kmeans", **options: object) -> Timing:
        """Times train on a new model table.  Measured once for each dataset and "who"."""
        if (dataset.name, who) not in self.measured:
            call = self.train_call(dataset, **options)

            def work() -> None:
                self.conn.execute(f"DROP TABLE IF EXISTS {dataset.name}_model")
                self.conn.execute(*call)

            timing = self.time(work, who)
            timing.objective = self.score(dataset, self.centers(f"'{dataset.name}_model'"))
            self.measured[dataset.name, who] = timing
        return self.measured[dataset.name, who]

    def model(self, dataset: Dataset) -> str:
        """The quoted name of a model that has been trained on the dataset."""
        if not self.value("SELECT to_regclass(%s)", [f"{dataset.name}_model"]):
            self.conn.execute(*self.train_call(dataset))
        return f"'{dataset.name}_model'"

    def peer(
        self,
        who: str,
        function: Callable[[np.ndarray, int, int], Any],
        dataset: Dataset,
        score: Any = "centers",
    ) -> Timing:
        """Times function(x, k, seed), with x in RAM.

        It returns centres, or else anything that score(x, result) makes an objective of, untimed;
        score may be None.  Both run in another process, so they must be top-level functions.
        """
        scorer = OBJECTIVES[dataset.metric] if score == "centers" else score

        def measure() -> Timing:
            arguments = (who, function, scorer, self.array_file(dataset), dataset.k, self.repeats)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                return process.submit(time_peer, *arguments).result()

        return self.reusable(dataset, who, measure)

    def reusable(self, dataset: Dataset, who: str, measure: Callable[[], Timing]) -> Timing:
        """Saves a peer's timing, or returns the saved one if that was asked for."""
        if (dataset.name, who) not in self.measured:
            path = self.directory / "peers" / f"{dataset.name} {who}.json"
            timing = Timing(**json.loads(path.read_text())) if path.exists() else None
            over = self.reuse_peers_over
            if timing and over is not None and timing.seconds >= over:
                timing.saved = True
            else:
                timing = measure()
                path.parent.mkdir(exist_ok=True)
                path.write_text(json.dumps(asdict(timing)))
            self.measured[dataset.name, who] = timing
        return self.measured[dataset.name, who]
