"""Draws the speed-ups in the file that `run.py --json` writes. It needs Matplotlib."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot, ticker
from run import PEERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    speedups = {}
    for name, rows in json.loads(options.figures.read_text()).items():
        if "error" in rows["s2sgrad"]:
            raise SystemExit(f"{name} has no time: {rows['s2sgrad']['error']}")
        # A peer that is not installed has a row with only an error.
        fastest = min(rows[peer]["time"] for peer in PEERS if "time" in rows.get(peer, ()))
        speedups[name] = fastest / rows["s2sgrad"]["time"]
    names = sorted(speedups, key=speedups.__getitem__)
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "chart"}
    figure, axes = pyplot.subplots(figsize=(7, 4.6), layout="constrained")
    colours = ["#2b6cb0" if speedups[name] >= 1 else "#c05621" for name in names]
    bars = axes.barh(names, [speedups[name] - 1 for name in names], left=1, color=colours)
    axes.bar_label(bars, [f"{speedups[name]:.1f}" for name in names], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(0.5, 1.3 * max(speedups.values()))
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.set_xlabel("value and gradient: speed-up over the fastest hand-tuned peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(options.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
