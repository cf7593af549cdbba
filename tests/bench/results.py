"""What the suites measure: tables of jobs, each timed beside its peer."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import geometric_mean

from tests.support.server_process import BUILD_DIR

FOLDER = BUILD_DIR / "bench" / "results"


@dataclass(frozen=True)
class Timing:
    job: str
    # The column: a number of threads, or a way to call.
    case: str
    seconds: float
    peer: str
    peer_seconds: float
    # Further columns, by their headings.
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def speed(self) -> float:
        return self.peer_seconds / self.seconds


def against_fastest(job: str, case: str, seconds: Mapping[str, float]) -> Timing:
    """`seconds` has "adaptpool" and its peers."""
    peer = min(seconds.keys() - {"adaptpool"}, key=seconds.__getitem__)
    return Timing(job, case, seconds["adaptpool"], peer, seconds[peer])


def on_threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def on_cpus() -> str:
    return f"{len(os.sched_getaffinity(0))} CPUs"


def memory(mib: float, peer_mib: float) -> dict[str, str]:
    return {"our MiB": f"{mib:.0f}", "its MiB": f"{peer_mib:.0f}"}


def grouped(timings: Iterable[Timing], by: str) -> dict[str, list[Timing]]:
    groups: dict[str, list[Timing]] = {}
    for timing in timings:
        groups.setdefault(getattr(timing, by), []).append(timing)
    return groups


def _rounded(number: float) -> str:
    """To three digits, without an exponent."""
    return f"{number:.{max(0, 2 - math.floor(math.log10(number)))}f}"


def time_text(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_rounded(seconds * scale)} {unit}"


def is_loss(speed: float) -> bool:
    return round(speed, 2) < 1


def speed_text(speed: float) -> str:
    text = f"{speed:.{2 if speed < 10 else 1}f}"
    return f"**{text}**" if is_loss(speed) else text


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))


def table(timings: Sequence[Timing]) -> str:
    """A line for each job, with a time and a speed for each case."""
    cases = grouped(timings, "case")
    notes = list(dict.fromkeys(heading for timing in timings for heading in timing.notes))
    lines = []
    for job, own in grouped(timings, "job").items():
        cells = {each.case: (time_text(each.seconds), speed_text(each.speed)) for each in own}
        line = [f"`{job}`", " or ".join(grouped(own, "peer"))]
        line += [cell for case in cases for cell in cells.get(case, ("", ""))]
        lines.append(line + [own[0].notes.get(heading, "") for heading in notes])
    means = (speed_text(geometric_mean(each.speed for each in own)) for own in cases.values())
    last = ["geometric mean", "", *(cell for mean in means for cell in ("", mean))]
    header = ["job", "peer", *(cell for case in cases for cell in (case, "speed")), *notes]
    return markdown(header, [*lines, last + [""] * len(notes)])


def report(name: str, timings: Iterable[Timing]) -> None:
    """Prints a table, and keeps it for `./run bench page`."""
    if rows := list(timings):
        print(f"\n## {name}\n\n{table(rows)}\n", flush=True)
        FOLDER.mkdir(parents=True, exist_ok=True)
        (FOLDER / f"{name}.json").write_text(json.dumps(list(map(asdict, rows)), indent=1))


def load(name: str) -> list[Timing]:
    return [Timing(**row) for row in json.loads((FOLDER / f"{name}.json").read_text())]
