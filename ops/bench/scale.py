"""Takes an installation to its limits, and prints a line of JSON for each case.

Each figure stands beside its target, and the exit status is 1 if any is missed. With no case named, all are run, which
takes about 45 minutes and 15 GB of disk. Run nothing else meanwhile.
"""

import argparse
import json
import resource
import sys
from pathlib import Path

from cases import age, costs, floors, overload, parked, start, streams
from cases.rig import Rig

CASES = {
    "start": start.run,
    "costs": costs.run,
    "floors": floors.run,
    "parked": parked.run,
    "streams": streams.run,
    "overload": overload.run,
    "soak": age.soak,
    "history": age.history,
    "verify": age.verify,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--chancery", type=Path, default="target/release/chancery", help="default: %(default)s")
    parser.add_argument("--size", type=float, default=1, help="0.1 is a trial at a tenth of each case's size")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}; there are {', '.join(CASES)}")
    if not args.chancery.is_file():
        parser.error(f"{args.chancery} is missing: build it, or name another with --chancery")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    missed = []
    with Rig(args.chancery.absolute(), args.size) as rig:
        for name in args.cases or CASES:
            figures = CASES[name](rig)
            print(json.dumps({"case": name, **{figure.name: figure.shown() for figure in figures}}), flush=True)
            missed += [f"{name}.{figure.name}" for figure in figures if figure.is_missed()]
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
