"""Draw docs/performance.svg from the first table of docs/performance.md.

pip install matplotlib
python scripts/plot_speed.py
"""

from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent.parent / "docs"


def speed_ups() -> dict[str, float]:
    """The `Speed-up` column of the first table, by model."""
    lines = (DOCS / "performance.md").read_text().splitlines()
    table = takewhile(is_row, dropwhile(lambda line: not is_row(line), lines))
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table)
    return {row[0]: float(row[header.index("Speed-up")]) for row in rows}


def is_row(line: str) -> bool:
    return line.startswith("|")


def main() -> None:
    ranked = dict(sorted(speed_ups().items(), key=lambda item: item[1]))
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tensmith"}
    figure, axes = plt.subplots(figsize=(7, 0.32 * len(ranked) + 0.9), layout="constrained")
    axes.bar_label(axes.barh(list(ranked), list(ranked.values())), fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("Speed-up over the faster of onnxruntime and OpenVINO")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
