"""Verdicts, and how they are printed."""

from dataclasses import dataclass

from bench.timing import Timing

# Two sums of the same distances may differ by this much.
ROUNDING = 1e-9
NOTABLE_LOAD = 0.05


@dataclass
class Result:
    case: str
    holds: bool | None  # None for a figure that has no goal, or a case that could not run
    note: str = ""
    ours: Timing | None = None
    theirs: Timing | None = None

    @property
    def speedup(self) -> float | None:
        return self.theirs.seconds / self.ours.seconds if self.ours and self.theirs else None


def no_worse(ours: Timing, theirs: Timing) -> bool:
    if ours.objective is None or theirs.objective is None:
        return True
    return ours.objective <= theirs.objective + abs(theirs.objective) * ROUNDING


def faster(case: str, ours: Timing, theirs: Timing, by: float, note: str = "") -> Result:
    """At least "by" times as fast, at an objective no higher if both sides have one."""
    holds = ours.seconds * by <= theirs.seconds and no_worse(ours, theirs)
    return Result(case, holds, note, ours, theirs)


def within(case: str, ours: Timing, reference: Timing, factor: float, note: str = "") -> Result:
    """Takes at most "factor" times as long."""
    return Result(case, ours.seconds <= reference.seconds * factor, note, ours, reference)


def fastest(*timings: Timing) -> Timing:
    return min(timings, key=lambda timing: timing.seconds)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} us"


def side(timing: Timing | None) -> str:
    if timing is None:
        return " " * 20
    objective = "" if timing.objective is None else f"{timing.objective:.5e}"
    return f"{duration(timing.seconds):>8} {objective:>11}"


def caveats(timing: Timing) -> str:
    notes = ["saved by an earlier run"] if timing.saved else []
    if timing.other_load > NOTABLE_LOAD:
        notes.append(f"other programs took {timing.other_load:.0%} of the machine")
    return f" ({', '.join(notes)})" if notes else ""


HEADER = f"  {'':30} {'ours':>8} {'inertia':>11}  {'theirs':>8} {'inertia':>11} {'speed':>8}"


def line(result: Result) -> str:
    verdict = {True: "holds", False: "MISSED", None: ""}[result.holds]
    against = result.theirs.who + caveats(result.theirs) if result.theirs else ""
    speedup = f"{result.speedup:.2f}x" if result.speedup else ""
    remarks = "; ".join(filter(None, [against, result.note]))
    figures = f"{side(result.ours)}  {side(result.theirs)} {speedup:>8}"
    return f"  {result.case:30} {figures}  {verdict:6}  {remarks}".rstrip()
