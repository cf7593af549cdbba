"""The engine benchmark's tables and chart."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean


@dataclass(frozen=True)
class Row:
    name: str
    threads: int
    seconds: dict[str, float]
    cold: bool = False
    scratch_bytes: int = 0

    def lead(self, peer: str) -> float:
        return self.seconds[peer] / self.seconds["adaptpool"]

    @property
    def fastest_peer(self) -> str:
        return min(self.seconds.keys() - {"adaptpool", "floor"}, key=self.lead)

    @property
    def least_lead(self) -> float:
        return self.lead(self.fastest_peer)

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
        others = _each(job, lambda row: row.least_lead) + f" ({', '.join(peers)})"
        yield [
            name,
            _each(job, lambda row: row.seconds["adaptpool"] * 1e3),
            _each(job, lambda row: row.lead("PyTorch")),
            "" if list(peers) == ["PyTorch"] else others,
            _each(job, lambda row: row.over_floor),
        ]


def _summary_lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    columns = [[row for row in rows if row.threads == threads] for threads in (1, 2)]
    for what, summarize, figure in (
        ("times PyTorch, geometric mean", geometric_mean, lambda row: row.lead("PyTorch")),
        ("times the fastest peer, geometric mean", geometric_mean, lambda row: row.least_lead),
        ("times the fastest peer, worst job", min, lambda row: row.least_lead),
        ("time over the floor, geometric mean", geometric_mean, lambda row: row.over_floor),
        ("MiB of scratch a thread, worst job", max, lambda row: row.scratch_bytes / 2**20),
    ):
        yield [what, " / ".join(f"{summarize(map(figure, column)):.3g}" for column in columns)]


def _special_lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    for name, job in _by_job(rows).items():
        times = _each(job, lambda row: row.seconds["adaptpool"] * 1e3)
        yield [name, times, _each(job, lambda row: row.lead("peer"))]


def markdown(results: Mapping[str, Sequence[Row]]) -> str:
    parts = ["Each pair of figures is for 1 thread / 2 threads."]
    for group, rows in results.items():
        if not rows:
            continue
        if group == "special":
            parts.append("## special")
            parts.append(_table(["job", "ms", "times its speed"], _special_lines(rows)))
            continue
        header = ["job", "ms", "times PyTorch", "times a faster peer", "over the floor"]
        for cold, mode in enumerate(("hot", "cold")):
            own = [row for row in rows if row.cold == cold]
            parts += [f"## {group}, {mode}", _table(header, _job_lines(own))]
            parts.append(_table(["what", "result"], _summary_lines(own)))
    return "\n\n".join(parts)


def draw_chart(rows: Sequence[Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    jobs = [row for row in rows if row.threads == 2 and not row.cold]
    jobs.sort(key=lambda row: row.least_lead)
    figure = Figure(figsize=(8, 1.2 + 0.26 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    for offset, label, color, lead in (
        (0.2, "PyTorch's adaptive pool", "#f0a030", lambda row: row.lead("PyTorch")),
        (-0.2, "the fastest peer", "#1f5fa8", lambda row: row.least_lead),
    ):
        places = [place + offset for place in range(len(jobs))]
        leads = [lead(job) - 1 for job in jobs]
        axes.barh(places, leads, height=0.4, left=1, label=label, color=color)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.set_yticks(range(len(jobs)), [job.name for job in jobs])
    axes.set_xlabel("adaptpool's speed as a multiple of its peer's, on 2 threads")
    axes.margins(y=0.01)
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "adaptpool"}):
        figure.savefig(path, metadata={"Date": None})
