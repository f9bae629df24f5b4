"""Times a turn of an old session against one of a young session, and prints a line of JSON for each window.

A turn is that of bench.py, sent to one session again and again. The old session is first given `--age` turns. Its
turns then alternate with turns 11 to 30 of new sessions, so that a drift in the machine's speed affects both. No
process keeps an idle session's state, so each turn starts cold. Run nothing else meanwhile.
"""

import argparse
import json
import statistics
import sys
import time
import uuid
from pathlib import Path

import aiohttp
import uvloop
from scripted_model import ANSWER, CONTENT
from systems import Processes, Target, start_chancery, start_model

YOUNG_TURNS = range(11, 31)


class Conversation:
    def __init__(self, http: aiohttp.ClientSession, target: Target) -> None:
        self._http, self._target = http, target
        self._session: str | None = None

    async def turn(self) -> float:
        """Returns the milliseconds that the turn took."""
        note = f"note-{uuid.uuid4().hex}.txt"
        body = {"prompt": f"Write {note}", "session_id": self._session}
        began = time.perf_counter()
        async with self._http.post(self._target.url, json=body, headers=self._target.headers) as response:
            task = await response.json(content_type=None)
        took = time.perf_counter() - began
        if task.get("output") != ANSWER or (self._target.root / note).read_text() != CONTENT:
            sys.exit(f"the turn for {note} went wrong: {task}")
        if self._session not in (None, task["session_id"]):
            sys.exit("the session forked, so it is no longer old: choose a larger window")
        self._session = task["session_id"]
        return 1000 * took

    async def age(self, turns: int) -> None:
        for _ in range(turns):
            await self.turn()


async def measure(target: Target, age: int, rounds: int) -> dict[str, float]:
    young_times: list[float] = []
    old_times: list[float] = []
    async with aiohttp.ClientSession() as http:
        old = Conversation(http, target)
        await old.age(age)
        for _ in range(rounds):
            young = Conversation(http, target)
            await young.age(YOUNG_TURNS.start - 1)
            for _ in YOUNG_TURNS:
                young_times.append(await young.turn())
                old_times.append(await old.turn())
    young_ms, old_ms = statistics.median(young_times), statistics.median(old_times)
    return {"young_p50_ms": young_ms, "old_p50_ms": old_ms, "ratio": old_ms / young_ms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chancery", type=Path, default="target/release/chancery", help="default: %(default)s")
    parser.add_argument("--windows", type=int, nargs="+", default=[4096, 32768], help="default: %(default)s")
    parser.add_argument("--age", type=int, default=2000, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=10, help="young sessions; default: %(default)s")
    args = parser.parse_args()
    if not args.chancery.is_file():
        parser.error(f"{args.chancery} is missing: build it, or name another with --chancery")
    for window in args.windows:
        with Processes() as processes:
            target = start_chancery(processes, args.chancery.absolute(), start_model(processes), window)
            figures = uvloop.run(measure(target, args.age, args.rounds))
        print(json.dumps({"context_tokens": window, **{key: round(value, 2) for key, value in figures.items()}}))


if __name__ == "__main__":
    main()
