"""Installs conda-forge's packages with py-rattler, so that no one needs conda or root."""

import argparse
import asyncio
import sys
from pathlib import Path

import rattler


async def main(options: argparse.Namespace) -> None:
    specs = [rattler.MatchSpec(text) for text in options.specs]
    installed = Path(options.prefix, "conda-meta").glob("*.json") if options.prefix else []
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[options.platform, "noarch"] if options.platform else None,
        locked_packages=[rattler.PrefixRecord.from_path(path) for path in installed],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    if options.no_deps:
        records = [record for record in records if any(spec.matches(record) for spec in specs)]
    if options.prefix:
        await rattler.install(records, options.prefix, show_progress=False)
    else:
        for record in records:
            print(f"{record.name.normalized}={record.version}={record.build}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--prefix", help="where to install; without it, the solution is printed")
    parser.add_argument("--platform", help="such as linux-aarch64; by default this machine's")
    parser.add_argument("--no-deps", action="store_true", help="only the named packages")
    arguments = parser.parse_args()
    try:
        asyncio.run(main(arguments))
    except Exception as error:  # py-rattler's errors have no common base.
        sys.exit(f"cannot get the packages from conda-forge: {error}")
