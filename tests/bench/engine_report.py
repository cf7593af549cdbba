"""The engine benchmark's tables and chart."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

# Jobs with one item, where threads must share a signal or a volume.
SINGLE_ITEM_JOBS = ("long_signal", "waveform", "mri", "double_signal", "one_window", "volume_max")
AT_THE_FLOOR = 1.2

# For each special job: what it is, and the bound on adaptpool's time as a share of the peer's.
SPECIAL_TARGETS = {
    "stem_pool": ("ResNet's stem pool, against PyTorch", 1 / 3),
    "regions": ("1,000 boxes with indices, against torchvision", 1 / 3),
    "masked_mean": ("masked mean, against PyTorch's mask, sum and divide", 1 / 2),
    "tiny": ("`[1,3,32]` to 16 with indices, against PyTorch", 1),
    "pyramid": ("the 1, 2, 3, 6 pyramid, against its 6x6 level", 2.5),
    "tenfold": ("a 1.28 GB signal, against one of 128 MB", 12),
}


@dataclass(frozen=True)
class Row:
    name: str
    threads: int
    seconds: dict[str, float]
    scratch_bytes: int = 0

    def lead(self, peer: str) -> float:
        return self.seconds[peer] / self.seconds["adaptpool"]

    @property
    def fastest_peer(self) -> str:
        return min(self.seconds.keys() - {"adaptpool", "floor"}, key=self.lead)

    @property
    def over_floor(self) -> float:
        return 1 / self.lead("floor")


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))


def _by_job(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return {row.name: [other for other in rows if other.name == row.name] for row in rows}


def _each(rows: Sequence[Row], figure: Callable[[Row], float]) -> str:
    return " / ".join(f"{figure(row):.3g}" for row in rows)


def _job_lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    for name, job in _by_job(rows).items():
        peers = dict.fromkeys(row.fastest_peer for row in job)
        others = _each(job, lambda row: row.lead(row.fastest_peer)) + f" ({', '.join(peers)})"
        yield [
            name,
            _each(job, lambda row: row.seconds["adaptpool"] * 1e3),
            _each(job, lambda row: row.lead("PyTorch")),
            "" if list(peers) == ["PyTorch"] else others,
            _each(job, lambda row: row.over_floor),
        ]


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _summary_lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    columns = [[row for row in rows if row.threads == threads] for threads in (1, 2)]
    leads = [geometric_mean(row.lead("PyTorch") for row in column) for column in columns]
    least = [min(row.lead(row.fastest_peer) for row in column) for column in columns]
    floors = [geometric_mean(row.over_floor for row in column) for column in columns]
    for what, figures, target, met in (
        ("times PyTorch, geometric mean", leads, "at least 5", min(leads) >= 5),
        ("times the fastest peer, worst job", least, "at least 0.95", min(least) >= 0.95),
        ("time over the floor, geometric mean", floors, "at most 2.2", max(floors) <= 2.2),
    ):
        yield [what, " / ".join(f"{figure:.3g}" for figure in figures), target, _verdict(met)]
    for name, (one, two) in _by_job(rows).items():
        if name in SINGLE_ITEM_JOBS:
            gain = one.seconds["adaptpool"] / two.seconds["adaptpool"]
            met = gain >= 1.5 or two.over_floor <= AT_THE_FLOOR
            target = "at least 1.5, or at the floor"
            yield [f"2 threads against 1, {name}", f"{gain:.3g}", target, _verdict(met)]
    scratch = max(row.scratch_bytes for row in rows) / 2**20
    yield ["MiB of scratch a thread, worst job", f"{scratch:.2g}", "a few", _verdict(scratch < 8)]


def _special_lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    for name, job in _by_job(rows).items():
        what, share = SPECIAL_TARGETS[name]
        if share <= 1:
            figures = _each(job, lambda row: row.lead("peer")) + " times as fast"
            target = f"at least {1 / share:.3g}"
        else:
            figures = _each(job, lambda row: 1 / row.lead("peer")) + " times the time"
            target = f"at most {share}"
        times = _each(job, lambda row: row.seconds["adaptpool"] * 1e3)
        met = all(row.lead("peer") * share >= 1 for row in job)
        yield [what, times, figures, target, _verdict(met)]


def markdown(results: Mapping[str, Sequence[Row]]) -> str:
    parts = ["Each pair of figures is for 1 thread / 2 threads."]
    for group, rows in results.items():
        if not rows:
            continue
        parts.append(f"## {group}")
        if group == "special":
            parts.append(_table(["job", "ms", "result", "target", ""], _special_lines(rows)))
            continue
        header = ["job", "ms", "times PyTorch", "times a faster peer", "over the floor"]
        parts.append(_table(header, _job_lines(rows)))
        parts.append(_table(["what", "result", "target", ""], _summary_lines(rows)))
    return "\n\n".join(parts)


def draw_chart(rows: Sequence[Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    jobs = sorted(_by_job(rows).values(), key=lambda job: job[0].lead("PyTorch"))
    figure = Figure(figsize=(8, 1.2 + 0.26 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    for i, (label, color) in enumerate((("1 thread", "#1f5fa8"), ("2 threads", "#f0a030"))):
        places = [place + 0.2 - 0.4 * i for place in range(len(jobs))]
        leads = [job[i].lead("PyTorch") - 1 for job in jobs]
        axes.barh(places, leads, height=0.4, left=1, label=label, color=color)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.set_yticks(range(len(jobs)), [job[0].name for job in jobs])
    axes.set_xlabel("times as fast as PyTorch, at equal threads")
    axes.margins(y=0.01)
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "adaptpool"}):
        figure.savefig(path, metadata={"Date": None})
