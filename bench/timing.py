"""Repeated runs and their medians, and the memory that a statement takes."""

import os
import re
import statistics
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg


@dataclass
class Timing:
    who: str
    seconds: float
    objective: float | None = None  # inertia, or whatever else is better when lower
    runs: int = 1
    saved: bool = False  # taken from an earlier run of the benchmark
    other_load: float = 0.0  # the share of the machine that other programs took from a peer


@dataclass(frozen=True)
class Repeats:
    most: int
    budget: float  # no further run starts after this many seconds

    def run(self, work: Callable[[int], Any]) -> tuple[list[float], list[Any]]:
        """Calls work(0), work(1) and so on, and returns how long each took and what it returned."""
        seconds: list[float] = []
        results = []
        while len(seconds) < self.most and sum(seconds) < self.budget:
            start = time.perf_counter()
            results.append(work(len(seconds)))
            seconds.append(time.perf_counter() - start)
        return seconds, results


def busy_seconds() -> float:
    """Processor time that the whole machine has spent on programs."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def time_peer(
    who: str,
    function: Callable[..., Any],
    score: Callable[..., float] | None,
    array: Path,
    k: int,
    repeats: Repeats,
) -> Timing:
    """Runs in a process of its own, so that no peer's thread pool gets in another's way."""
    import numpy as np

    x = np.load(array)
    function(x[:2000].copy(), min(k, 4), 0)  # imports and thread start-up are not counted
    others_before = busy_seconds() - time.process_time()
    seconds, results = repeats.run(lambda seed: function(x, k, seed))
    others = busy_seconds() - time.process_time() - others_before
    return Timing(
        who,
        statistics.median(seconds),
        statistics.median(score(x, result) for result in results) if score else None,
        len(seconds),
        other_load=max(0.0, others - 0.05) / (sum(seconds) * (os.cpu_count() or 1)),
    )


def private_megabytes(backend: int) -> float:
    """Anonymous memory of a backend and of its parallel workers."""

    def status(pid: object, field: str) -> int:
        return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])

    postmaster = status(backend, "PPid")
    kilobytes = status(backend, "RssAnon")
    for child in Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split():
        with suppress(OSError, IndexError):
            if f"worker for PID {backend}" in Path(f"/proc/{child}/cmdline").read_text():
                kilobytes += status(child, "RssAnon")
    return kilobytes / 1024


def peak_megabytes(query: str, parameters: Any = None) -> float:
    """The most private memory seen while a new connection runs the query."""
    with psycopg.connect(autocommit=True) as connection:
        backend = connection.info.backend_pid
        samples = [private_megabytes(backend)]
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.005):
                samples.append(private_megabytes(backend))

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            connection.execute(query, parameters)
        finally:
            done.set()
            watcher.join()
    return max(samples)
