"""Fills an installation's usage ledger, then times its reports and prints a line of JSON for each.

The rows and their daily sums are written straight to the store: a year of calls by 50 people to 4 models.
"""

import argparse
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from bench import percentile_ms
from pages import fetch, seconds_for
from systems import Processes, start_chancery, start_model

DAY_MS = 86_400_000
REQUESTS = 20
REPORTS = """
    /usage /v1/usage /v1/usage?since=1y /v1/usage/calls /v1/usage/calls?until=6mo
    /v1/usage/calls?task_id=tsk_7 /v1/usage/calls?person=nobody
"""
CALLS = """
    INSERT INTO model_calls (org, message_id, actor, session_id, task_id, purpose, model, outcome,
        input_tokens, output_tokens, estimated, cost, started_at, ended_at)
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :calls)
    SELECT 'default', printf('msg_%032d', n), 'person-' || (n / 4 % 50), 'ses_' || (n / 20), 'tsk_' || (n / 4), 'turn',
        'model-' || (n % 4), 'completed', 2000, 300, 0, 7000000, :first + n * :gap, :first + n * :gap
    FROM numbers
"""
SUMS = """
    INSERT INTO tallies
    SELECT org, :day, ended_at / :day * :day, model, agent, actor, COUNT(*), 0, 0, 0,
        SUM(input_tokens), 0, SUM(output_tokens), SUM(cost)
    FROM model_calls GROUP BY 1, 3, 4, 5, 6
"""


def fill(store: Path, calls: int) -> None:
    year = 364 * DAY_MS
    with closing(sqlite3.connect(store)) as database, database:
        database.execute(CALLS, {"calls": calls, "first": int(time.time() * 1000) - year, "gap": year // calls})
        database.execute(SUMS, {"day": DAY_MS})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chancery", type=Path, default="target/release/chancery", help="default: %(default)s")
    parser.add_argument("--calls", type=int, default=1_000_000, help="default: %(default)s")
    args = parser.parse_args()
    if not args.chancery.is_file() or args.calls < 1:
        parser.error(f"it takes at least one call, and a program at {args.chancery}")

    with Processes() as processes:
        target = start_chancery(processes, args.chancery.absolute(), start_model(processes))
        fill(processes.home / "data/stores/llm.sqlite", args.calls)
        for path in REPORTS.split():
            times = [seconds_for(target, path) for _ in range(REQUESTS)]
            print(json.dumps({"path": path, "p50_ms": round(percentile_ms(times, 50), 1)}), flush=True)
        began = time.perf_counter()
        rows = fetch(target, "/v1/usage/export?since=1y").count(b"\n") - 1
        print(json.dumps({"path": "/v1/usage/export", "rows": rows, "seconds": round(time.perf_counter() - began, 1)}))


if __name__ == "__main__":
    main()
