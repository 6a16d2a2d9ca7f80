"""Draw the charts of docs/performance.md from what `bench peers` and `bench put` print with -json.

It reads peers.jsonl and put.jsonl in a folder, docs/figures by default, and writes SVG beside them.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Result = dict[str, Any]

THRESHOLD_BYTES = 128 << 10
CALLS = {
    "dispatch": "Dispatch, quantised rows by rank",
    "combine": "Combine, by rank",
    "dispatch-expert": "Dispatch, BF16 to FP8 by expert",
}
# The label, the peer, the field with its time, and the style.
LATENCY_LINES = [
    ("moeshmem", None, "us", "C0o-"),
    ("FlashInfer", "flashinfer", "us", "C1s-"),
    ("FlashInfer, synchronised", "flashinfer-synchronised", "us", "C1s:"),
    ("DeepEP v2", "deepep-v2", "us", "C2^-"),
    ("NCCL EP, high throughput", "nccl-ep-ht", "us", "C3v-"),
    ("NCCL EP, low latency", "nccl-ep-ll", "us", "C3v:"),
    ("floor", None, "floor_us", "k--"),
]


def read(path: Path) -> list[Result]:
    results = [json.loads(line) for line in path.read_text().splitlines() if line.strip()]
    if any(result["wrong"] for result in results):
        raise SystemExit(f"{path} has wrong results, whose times mean nothing: measure again")
    return results


def plot(axes: Axes, points: list[tuple[int, float]], style: str, label: str) -> None:
    if points:
        axes.plot(*zip(*sorted(points), strict=True), style, label=label, markersize=4)


def latency_chart(results: list[Result]) -> Figure:
    figure = Figure(figsize=(12, 4), layout="constrained")
    panels = figure.subplots(1, len(CALLS), sharey=True)
    tokens = sorted({result["tokens"] for result in results})
    for axes, (name, title) in zip(panels, CALLS.items(), strict=True):
        for label, peer, field, style in LATENCY_LINES:
            chosen = [r for r in results if r["name"] == name and r.get("peer") == peer]
            plot(axes, [(r["tokens"], r[field]) for r in chosen if field in r], style, label)
        axes.set(title=title, xlabel="tokens a PE", xscale="log", yscale="log")
        axes.set_xticks(tokens, map(str, tokens), fontsize=8)
        axes.set_xticks([], minor=True)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("µs a call, all PEs together")
    panels[0].set_ylim(bottom=2)
    panels[1].legend()  # the combine has every line
    return figure


def size_label(size: int) -> str:
    return f"{size >> 20} MiB" if size >= 1 << 20 else f"{size >> 10} KiB"


def put_chart(results: list[Result]) -> Figure:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    packets = [r for r in results if r["path"] == "sdma"]
    stores = [r for r in results if r["path"] == "store"]
    plot(axes, [(r["bytes"], r["gb_per_s"]) for r in stores], "C1s-", "stores")
    plot(axes, [(r["bytes"], r["gb_per_s"]) for r in packets], "C0o-", "SDMA packets")
    copies = [(r["bytes"], r["bytes"] / r["floor_us"] / 1e3) for r in packets]
    plot(axes, copies, "k--", "the driver's copy")
    axes.axvline(THRESHOLD_BYTES, color="grey", linestyle=":", label="default threshold")
    axes.set(title="Puts from one workgroup", ylabel="GB/s", xscale="log", ylim=(0, None))
    sizes = sorted({result["bytes"] for result in results})
    axes.set_xticks(sizes, map(size_label, sizes), fontsize=8, rotation=45)
    axes.set_xticks([], minor=True)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("docs/figures"))
    folder = parser.parse_args().folder
    # The same results then give the same file.
    rcParams.update({"svg.hashsalt": "moeshmem", "svg.fonttype": "none"})
    for name, chart in (("peers", latency_chart), ("put", put_chart)):
        figure = chart(read(folder / f"{name}.jsonl"))
        figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
