"""Puts the suites' last results into docs/speed.md, as tables and charts.

A section has a line `<!-- results NAME... -->`, which names the results that go into it. What
follows, up to `<!-- end -->`, is replaced. So is what follows `<!-- summary -->`.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from tests.bench.results import Timing, grouped, is_loss, load, markdown, speed_text, table
from tests.support.server_process import ROOT

PAGE = ROOT / "docs" / "speed.md"
RESULTS = re.compile(r"<!-- results (.+?) -->")
TICKS = (0.01, 0.03, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)


def draw_chart(timings: Sequence[Timing], path: Path) -> None:
    jobs = list(grouped(timings, "job"))
    figure = Figure(figsize=(9, 1.1 + 0.22 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    for (case, own), marker in zip(grouped(timings, "case").items(), "oDs^vP", strict=False):
        places = [jobs.index(each.job) for each in own]
        axes.plot([each.speed for each in own], places, marker, label=case, alpha=0.8, ms=5)
    speeds = [each.speed for each in timings]
    least, most = min(0.5, *speeds) / 1.2, max(2, *speeds) * 1.2
    ticks = [tick for tick in TICKS if least < tick < most]
    axes.axvspan(least, 1, color="#d62728", alpha=0.08, lw=0)
    axes.set(xscale="log", xlim=(least, most), ylim=(len(jobs) - 0.5, -0.5))
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(range(len(jobs)), jobs, fontsize=8)
    axes.set_xlabel("times the peer's speed; the shaded side is a loss")
    axes.minorticks_off()
    axes.tick_params(left=False, bottom=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "adaptpool"}):
        figure.savefig(path, metadata={"Date": None})


def fill(page: str, marker: str, *paragraphs: str) -> str:
    start = page.index(marker) + len(marker)
    return "\n\n".join([page[:start], *paragraphs, page[page.index("<!-- end -->", start) :]])


def summary_line(heading: str, timings: Sequence[Timing]) -> list[str]:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    speeds = [each.speed for each in timings]
    figures = (geometric_mean(speeds), min(speeds), max(speeds))
    losses = f"{sum(map(is_loss, speeds))} of {len(speeds)}"
    return [f"[{heading}](#{anchor})", *map(speed_text, figures), losses]


def main() -> None:
    page, summary = PAGE.read_text(), []
    for section in re.split(r"^#+ ", page, flags=re.MULTILINE):
        if marker := RESULTS.search(section):
            names = marker[1].split()
            timings = [timing for name in names for timing in load(name)]
            heading, chart = section.partition("\n")[0], f"speed/{names[0]}.svg"
            draw_chart(timings, PAGE.parent / chart)
            page = fill(page, marker[0], f"![{heading}: the speeds below]({chart})", table(timings))
            summary.append(summary_line(heading, timings))
    header = ["kind of job", "mean speed", "least", "most", "losses"]
    PAGE.write_text(fill(page, "<!-- summary -->", markdown(header, summary)))


if __name__ == "__main__":
    main()
