"""Fills an installation with tasks, then times every page of the dashboard and prints a line of JSON for each.

Each task is a real turn with one write, so it leaves its log, receipts and ledger rows. A page is timed from the
request to its last byte, with nothing else running. The exit status is 1 if a page's p95 is over the limit.
"""

import argparse
import json
import sys
import time
import urllib.request
from pathlib import Path

import uvloop
from bench import fill, percentile_ms
from systems import Processes, Target, start_chancery, start_model

LIMIT_MS = 200
PAGES = """
    / /?span=hour /?span=week /?span=month
    /chat /chat/{session} /chat?search=write /chat?search=nothing
    /approvals /approvals/history /approvals/leave
    /tasks /tasks/{task} /tasks?status=failed /tasks?session_id={session} /tasks?to=2020-01-01
    /tasks?search=write /tasks?search=nothing /tasks?search=nothing&status=completed
    /usage
    /receipts /receipts?task_id={task} /receipts?call_id={call}
    /system /system/models /system/tools /system/dead-letters /system/configuration
"""


def fetch(target: Target, path: str) -> bytes:
    """Raises unless the answer is a success."""
    headers = {**target.headers, "Accept": "text/html"}
    with urllib.request.urlopen(urllib.request.Request(target.at(path), headers=headers)) as reply:
        return bytes(reply.read())


def addresses(target: Target) -> dict[str, str]:
    task = json.loads(fetch(target, "/v1/tasks"))["items"][-1]
    steps = json.loads(fetch(target, f"/v1/tasks/{task['id']}/timeline"))["steps"]
    [call] = [step["call_id"] for step in steps if step["type"] == "call"]
    return {page: page.format(task=task["id"], session=task["session_id"], call=call) for page in PAGES.split()}


def seconds_for(target: Target, path: str) -> float:
    began = time.perf_counter()
    fetch(target, path)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chancery", type=Path, default="target/release/chancery", help="default: %(default)s")
    parser.add_argument("--tasks", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--requests", type=int, default=20, help="for each page; default: %(default)s")
    args = parser.parse_args()
    if not args.chancery.is_file():
        parser.error(f"{args.chancery} is missing: build it, or name another with --chancery")
    if args.tasks < 1 or args.requests < 2:
        parser.error("it takes at least one task and two requests")

    slow = []
    with Processes() as processes:
        target = start_chancery(processes, args.chancery.absolute(), start_model(processes))
        uvloop.run(fill(target, args.tasks))
        counted = json.loads(fetch(target, "/v1/activity"))["total"]["completed"]
        if counted != args.tasks:
            sys.exit(f"{args.tasks} tasks completed, and {counted} were counted")
        for page, path in addresses(target).items():
            times = [seconds_for(target, path) for _ in range(args.requests)]
            figures = {
                "first_ms": 1000 * times[0],
                "p50_ms": percentile_ms(times, 50),
                "p95_ms": percentile_ms(times, 95),
            }
            print(json.dumps({"page": page, **{name: round(ms, 1) for name, ms in figures.items()}}), flush=True)
            if figures["p95_ms"] > LIMIT_MS:
                slow.append(page)
    if slow:
        sys.exit(f"over {LIMIT_MS} ms: {' '.join(slow)}")


if __name__ == "__main__":
    main()
