"""The speed-up of each workload that has a goal, as bars."""

from collections.abc import Sequence
from pathlib import Path

from asv_tools.goals import outcomes
from asv_tools.rows import Row


def draw(rows: Sequence[Row], card: str, path: Path) -> None:
    import matplotlib  # slow, and the other commands do without it
    from matplotlib.figure import Figure

    judged = [row for row in rows if outcomes(row)]
    # Text stays text and names are fixed, so that the file is small and changes only with its figures.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 8}):
        figure = Figure(figsize=(7.5, 1 + 0.16 * len(judged)), layout="constrained")
        axes = figure.subplots()
        for met, colour, label in (True, "#2878b5", "meets its goal"), (False, "#d9822b", "misses its goal"):
            bars = {i: row for i, row in enumerate(judged) if all(one.met for one in outcomes(row)) == met}
            if bars:
                lengths = [row.speed_up() - 1 for row in bars.values()]
                drawn = axes.barh(list(bars), lengths, left=1, color=colour, label=label)
                axes.bar_label(drawn, [f"{1 + length:.2f}" for length in lengths], padding=2)
        axes.set_xscale("log")
        ticks = [0.125, 0.25, 0.5, 1, 2, 4, 8]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_yticks(range(len(judged)), [row.workload for row in judged])
        axes.set(xlabel=f"speed-up over the fastest peer, {card}", ylim=(len(judged), -1))
        axes.use_sticky_edges = False
        axes.margins(x=0.1)
        axes.minorticks_off()
        axes.axvline(1, color="black", linewidth=0.6)
        axes.legend(loc="lower left")
        figure.savefig(path, metadata={"Date": None, "Creator": None})
