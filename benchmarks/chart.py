"""Draws each ratio as a bar from parity, with its goal as a tick."""

from pathlib import Path

from matplotlib import pyplot

from .measure import Ratio


def draw(ratios: list[Ratio], path: Path) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ledger", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(9, 0.8 + 0.36 * len(ratios)), layout="constrained")
    for row, ratio in enumerate(ratios):
        axes.barh(row, ratio.speedup - 1, left=1, height=0.6, color="#2b7a78" if ratio.is_met else "#d9822b")
        axes.text(max(ratio.speedup, ratio.goal, 1) * 1.08, row, f"{ratio.speedup:.3g}", va="center")
        axes.plot([ratio.goal] * 2, [row - 0.4, row + 0.4], color="black", linewidth=1.2)
    axes.set_yticks(
        range(len(ratios)), [f"{ratio.work}\nbeside {ratio.peer}".replace("`", "") for ratio in ratios], size=8
    )
    axes.set(xscale="log", xlabel="Times as fast as the peer. A tick marks the goal; orange misses it.")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.1, y=0.01)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})
