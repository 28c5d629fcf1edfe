"""Time against inertia, a panel per workload."""

from pathlib import Path
from typing import Any

from bench.timing import Timing

# Colours from the palette of Okabe and Ito.
PEERS = {
    "scikit-learn": ("#E69F00", "s"),
    "intelex": ("#D55E00", "D"),
    "faiss": ("#009E73", "^"),
    "SuperKMeans": ("#CC79A7", "v"),
    "SuperKMeans flat": ("#CC79A7", "<"),
}
EFFORTS = {"kmeans effort low": "low", "kmeans": "normal", "kmeans effort high": "high"}
OUR_COLOUR = "#0072B2"


def draw_panel(axes: Any, timings: dict[str, Timing]) -> None:
    best = min(t.objective or 0 for who, t in timings.items() if who in PEERS | EFFORTS)

    def excess(who: str) -> float:
        return 100 * ((timings[who].objective or 0) / best - 1)

    efforts = [who for who in EFFORTS if who in timings]
    points = [(timings[who].seconds, excess(who)) for who in efforts]
    label = "kmeans at low, normal and high effort, table read included"
    axes.plot(*zip(*points, strict=True), "o-", color=OUR_COLOUR, label=label)
    for who, (colour, marker) in PEERS.items():
        if who not in timings:
            continue
        seconds = timings[who].seconds
        axes.plot(seconds, excess(who), marker, color=colour, label=f"{who}, data in RAM")
        if "COPY" in timings:
            exported = seconds + timings["COPY"].seconds
            axes.plot([seconds, exported], [excess(who)] * 2, ":", color=colour)
            axes.plot(exported, excess(who), marker, color=colour, fillstyle="none")
    axes.plot([], [], "s", color="grey", fillstyle="none", label="the same, after a binary COPY")
    axes.set_xscale("log")
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def draw(measured: dict[tuple[str, str], Timing], path: Path) -> bool:
    """Returns whether there was anything to draw."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter, NullFormatter

    names = [name for name, who in measured if who == "kmeans effort low"]
    if not names:
        return False
    columns = min(len(names), 4)
    rows = -(-len(names) // columns)
    figure = Figure(figsize=(max(8, 3.2 * columns), 2.8 * rows + 1), layout="constrained")
    legend: dict[str, Any] = {}
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, index + 1, title=name, xlabel="seconds")
        draw_panel(axes, {who: t for (dataset, who), t in measured.items() if dataset == name})
        axes.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
        legend |= {
            label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    figure.supylabel("inertia above the lowest, %")
    figure.legend(handles=legend.values(), loc="outside upper center", ncols=3, frameon=False)
    for suffix in (".svg", ".png"):
        figure.savefig(path.with_suffix(suffix))
    return True
