"""Measures one agent turn on Chancery and on its peers, and prints a line of JSON for each.

A turn is a prompt over HTTP, a model call that asks for `fs_write`, the write, and a second call that streams the
answer. The model takes no time, so the runtime is what is measured. The load is a closed loop: each caller sends its
next prompt when its last is answered. Every answer and every file is checked, and every disk sync stays on.
Run nothing else meanwhile, and compare only figures from one run.
"""

import argparse
import asyncio
import json
import statistics
import sys
import time
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp
import uvloop
from scripted_model import ANSWER, CONTENT
from systems import Processes, Target, start_chancery, start_langgraph, start_model, start_restate

CALLERS = 64
WARM_UP_CALLERS, WARM_UP_SECONDS = 4, 1.5

Work = Callable[[aiohttp.ClientSession, Target], Awaitable[object]]


def new_note() -> str:
    return f"note-{uuid.uuid4().hex}.txt"


async def turn(http: aiohttp.ClientSession, target: Target) -> float:
    """Returns the seconds that the turn took."""
    note = new_note()
    began = time.perf_counter()
    async with http.post(target.url, json={"prompt": f"Write {note}"}, headers=target.headers) as response:
        task = await response.json(content_type=None)
    took = time.perf_counter() - began
    check(target, note, task)
    return took


def check(target: Target, note: str, task: dict[str, object]) -> None:
    if task.get("output") != ANSWER or (target.root / note).read_text() != CONTENT:
        sys.exit(f"the turn for {note} went wrong: {task}")


async def load(target: Target, callers: int, seconds: float) -> tuple[list[float], float]:
    """Returns the time of each turn, and of the whole run."""
    times: list[float] = []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=callers)) as http:
        began = time.perf_counter()

        async def caller() -> None:
            while time.perf_counter() - began < seconds:
                times.append(await turn(http, target))

        await asyncio.gather(*(caller() for _ in range(callers)))
        return times, time.perf_counter() - began


async def fill(target: Target, tasks: int, work: Work = turn) -> None:
    """Does `work` that many times, as fast as the system allows."""
    left = iter(range(1, tasks + 1))

    async def caller(http: aiohttp.ClientSession) -> None:
        for number in left:
            await work(http, target)
            if number % 10_000 == 0:
                print(f"{number} tasks", file=sys.stderr)

    async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as callers:
        for _ in range(CALLERS):
            callers.create_task(caller(http))


def percentile_ms(times: list[float], percent: int) -> float:
    return 1000 * statistics.quantiles(times, n=100, method="inclusive")[percent - 1]


def measure(processes: Processes, target: Target, callers: int, seconds: float) -> dict[str, float]:
    idle_mb = processes.memory_mb()
    uvloop.run(load(target, WARM_UP_CALLERS, WARM_UP_SECONDS))
    alone, _ = uvloop.run(load(target, 1, seconds / 2))
    cpu_before = processes.cpu_seconds()
    loaded, elapsed = uvloop.run(load(target, callers, seconds))
    return {
        "turns_per_s": len(loaded) / elapsed,
        "cpu_ms_per_turn": 1000 * (processes.cpu_seconds() - cpu_before) / len(loaded),
        "p50_alone_ms": percentile_ms(alone, 50),
        "p50_loaded_ms": percentile_ms(loaded, 50),
        "p99_loaded_ms": percentile_ms(loaded, 99),
        "idle_mb": idle_mb,
        "loaded_mb": processes.memory_mb(),
    }


def main() -> None:
    starters = {"chancery": start_chancery, "restate": start_restate, "langgraph": start_langgraph}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("systems", nargs="+", choices=starters)
    parser.add_argument("--chancery", type=Path, default="target/release/chancery", help="default: %(default)s")
    parser.add_argument("--restate", type=Path, required=True, help="restate-server; ops/bench/run supplies it")
    parser.add_argument("--langgraph", type=Path, default="postgres", help="the same, of PostgreSQL's server")
    parser.add_argument("--callers", type=int, default=CALLERS, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=10, help="under load, in each round; default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median; default: %(default)s")
    args = parser.parse_args()
    programs: dict[str, Path] = {name: getattr(args, name).absolute() for name in args.systems}
    for name, program in programs.items():
        if not program.is_file():
            parser.error(f"{program} is missing: build it, or name another with --{name}")

    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in programs}
    with Processes() as model:
        model_url = start_model(model)
        # The systems take turns, each time from empty stores, so that a drift in the machine's speed affects both.
        for _ in range(args.rounds):
            for name, program in programs.items():
                with Processes() as processes:
                    target = starters[name](processes, program, model_url)
                    rounds[name].append(measure(processes, target, args.callers, args.seconds))
    for name, figures in rounds.items():
        medians = {key: round(statistics.median(one[key] for one in figures), 1) for key in figures[0]}
        print(json.dumps({"system": name, **medians}))


if __name__ == "__main__":
    main()
