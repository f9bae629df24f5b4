"""Measures how long work takes to resume after each single fault, and prints a line of JSON for each.

Callers send turns in a closed loop, as in bench.py, and repeat a broken request under its idempotency key. One process
then gets one signal. A turn is held up if it was under way at that moment, or if it began in the next five seconds and
took over a second. The figure is the time from the signal until the last of those has its answer. A killed `up` is
started again at once. Every answer and every file is checked. Exits 1 if a figure misses the target.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP, Signals

import aiohttp
import uvloop
from scripted_model import ANSWER, CONTENT
from systems import Processes, start_chancery, start_model

TARGET_SECONDS = 5.0
HELD_UP_SECONDS = 1.0
GIVE_UP_SECONDS = 60.0
RETRY_SECONDS = 0.05


class Installation(Processes):
    def __init__(self, program: Path, model_url: str) -> None:
        super().__init__()
        self.program, self.model_url = program, model_url

    def start(self) -> None:
        (self.home / "data/endpoint.json").unlink(missing_ok=True)
        self.target = start_chancery(self, self.program, self.model_url)

    def pids(self) -> dict[str, int]:
        listing = subprocess.check_output([self.program, "status", "--json", "--data", self.home / "data"])
        return {row["service"]: row["pid"] for row in json.loads(listing)} | {"up": self._children[0].pid}

    def replace_up(self) -> None:
        self._children.pop().wait()
        self.start()


async def turn(http: aiohttp.ClientSession, chancery: Installation) -> None:
    note = f"note-{uuid.uuid4().hex}.txt"
    async with asyncio.timeout(GIVE_UP_SECONDS):
        while True:
            url, headers = chancery.target.url, {**chancery.target.headers, "idempotency-key": note}
            with suppress(aiohttp.ClientError):
                async with http.post(url, json={"prompt": f"Write {note}"}, headers=headers) as response:
                    task = await response.json(content_type=None)
                if response.status != 503 and task["status"] not in ("queued", "running"):
                    break
            await asyncio.sleep(RETRY_SECONDS)
    if task.get("output") != ANSWER or (chancery.root / note).read_text() != CONTENT:
        sys.exit(f"the turn for {note} went wrong: {task}")


async def seconds_to_resume(chancery: Installation, victim: str, signal: Signals, callers: int) -> float:
    pid = chancery.pids()[victim]
    turns: list[tuple[float, float]] = []
    done = asyncio.Event()

    async def caller(http: aiohttp.ClientSession) -> None:
        while not done.is_set():
            began = time.perf_counter()
            await turn(http, chancery)
            turns.append((began, time.perf_counter()))

    async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as group:
        for _ in range(callers):
            group.create_task(caller(http))
        # At a random phase of the heartbeats and leases.
        await asyncio.sleep(random.uniform(0.5, 1.5))
        struck = time.perf_counter()
        os.kill(pid, signal)
        if (victim, signal) == ("up", SIGKILL):
            await asyncio.to_thread(chancery.replace_up)
        await asyncio.sleep(struck + TARGET_SECONDS - time.perf_counter())
        done.set()
    if (victim, signal) == ("up", SIGSTOP):
        os.kill(pid, SIGCONT)
    held_up = [ended for began, ended in turns if began < struck or ended - began > HELD_UP_SECONDS]
    return max([struck, *held_up]) - struck


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("victims", nargs="*", help="as `chancery status` names them, or `up`; default: all")
    parser.add_argument("--chancery", type=Path, default="target/release/chancery", help="default: %(default)s")
    parser.add_argument("--callers", type=int, default=4, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="of each fault; default: %(default)s")
    args = parser.parse_args()
    if not args.chancery.is_file():
        parser.error(f"{args.chancery} is missing: build it, or name another with --chancery")

    slowest = 0.0
    with Processes() as model, Installation(args.chancery.absolute(), start_model(model)) as chancery:
        chancery.start()
        if unknown := set(args.victims) - set(chancery.pids()):
            parser.error(f"there is no process named {min(unknown)}; choose from {', '.join(chancery.pids())}")
        for victim in args.victims or chancery.pids():
            for signal in (SIGKILL, SIGSTOP):
                times = [
                    uvloop.run(seconds_to_resume(chancery, victim, signal, args.callers)) for _ in range(args.rounds)
                ]
                figures = {"median_s": round(statistics.median(times), 1), "max_s": round(max(times), 1)}
                print(json.dumps({"process": victim, "signal": signal.name, **figures}), flush=True)
                slowest = max(slowest, *times)
    if slowest > TARGET_SECONDS:
        sys.exit(f"the slowest recovery took {slowest:.1f} s, and the target is {TARGET_SECONDS:.0f} s")


if __name__ == "__main__":
    main()
