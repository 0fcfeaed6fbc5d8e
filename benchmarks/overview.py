"""The table and the plot of every comparison with a peer, from the ratios on record."""

import json
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
RATIOS = DOCS / "benchmarks" / "ratios.json"
PLOT = DOCS / "images" / "benchmarks.svg"
INTERFACES = ("run", "Python", "attach", "serve", "node", "simulate", "plan", "reports")

_AHEAD, _BEHIND, _INK = "#1f77b4", "#d95f02", "#333333"


def record(page, ratios):
    """Replace one page's ratios. Returns those of all pages, in the order to show them."""
    by_page = json.loads(RATIOS.read_text(encoding="utf-8")) if RATIOS.exists() else {}
    by_page[page] = ratios
    text = json.dumps(dict(sorted(by_page.items())), indent=1, ensure_ascii=False)
    RATIOS.write_text(text + "\n", encoding="utf-8")
    rows = [ratio | {"page": page} for page in sorted(by_page) for ratio in by_page[page]]
    return sorted(rows, key=lambda row: INTERFACES.index(row["interface"]))


def shown(ratio):
    return f"{ratio:.3g}×" if ratio >= 1 else f"{ratio:.2g}×"


def plot(rows):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 0.9 + 0.21 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xscale="log", ylim=(len(rows) - 0.4, -0.6))
    ratios = [row["ratio"] for row in rows]
    colours = [_AHEAD if ratio >= 1 else _BEHIND for ratio in ratios]
    bars = axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], 0.7, 1, color=colours)
    axes.bar_label(bars, list(map(shown, ratios)), padding=3, fontsize=8)
    labels = [f"{row['interface']}: {row['case']}, against {row['peer']}" for row in rows]
    axes.set_yticks(range(len(rows)), [label.replace("`", "") for label in labels], fontsize=8)
    axes.axvline(1, color=_INK, linewidth=0.8)
    axes.set_xlim(min(*ratios, 1) / 4, max(ratios) * 4)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("The peer's time over Neartime's")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "neartime"}):
        figure.savefig(PLOT, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
