"""For a minute, prompts arrive three times as fast as they can be answered, whatever becomes of the earlier ones."""

import asyncio
import sys
import time
from collections import Counter

import aiohttp
import uvloop
from bench import check, new_note

from cases.rig import Figure, Installation, Rig

FACTOR, SECONDS = 3, 60
# Five times as many as the gateway lets wait. With no limit, a generator that falls behind runs out of descriptors.
CONNECTIONS = 10_000
REFUSALS = {"overloaded", "rate_limited"}


async def flood(installation: Installation, rate: float, seconds: float) -> list[Figure]:
    target, fates, memory = installation.target, Counter[str](), [installation.memory_mb()]

    async def send(http: aiohttp.ClientSession) -> None:
        note = new_note()
        try:
            async with http.post(target.url, json={"prompt": f"Write {note}"}) as reply:
                task = await reply.json(content_type=None)
            while reply.ok and task["status"] in ("queued", "running"):
                async with http.get(target.at(f"/v1/tasks/{task['id']}?wait=60")) as reply:
                    task = await reply.json(content_type=None)
        except aiohttp.ClientError as error:
            fates[repr(error)] += 1
            return
        if reply.ok:
            check(target, note, task)
            fates["answered"] += 1
        elif task["code"] in REFUSALS and "retry-after" in reply.headers:
            refused.append(note)
        else:
            fates[task["detail"]] += 1

    async def watch_memory() -> None:
        while True:
            await asyncio.sleep(5)
            memory.append(await asyncio.to_thread(installation.memory_mb))

    refused: list[str] = []
    sent, watching, connector = 0, asyncio.create_task(watch_memory()), aiohttp.TCPConnector(limit=CONNECTIONS)
    async with aiohttp.ClientSession(headers=target.headers, connector=connector) as http, asyncio.TaskGroup() as all_:
        began = time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            for _ in range(int(rate * elapsed) - sent):
                all_.create_task(send(http))
                sent += 1
            await asyncio.sleep(0.005)
        in_time = fates["answered"]
    watching.cancel()
    answered = fates.pop("answered", 0)
    for fate, count in fates.items():
        print(f"{count} times: {fate}", file=sys.stderr)
    return [
        Figure("sent_per_s", sent / seconds),
        Figure("answered_per_s", in_time / seconds),
        Figure("answered", answered),
        Figure("refused", len(refused)),
        Figure("failed_otherwise", fates.total(), at_most=0),
        Figure("refused_yet_run", sum((target.root / note).exists() for note in refused), at_most=0),
        Figure("drained_after_s", time.perf_counter() - began - seconds),
        Figure("memory_halfway_mb", max(memory[: len(memory) // 2 + 1])),
        Figure("memory_peak_mb", max(memory), at_most=1000),
    ]


def run(rig: Rig) -> list[Figure]:
    with rig.installation() as installation:
        capacity = installation.turns_per_second()
        figures = uvloop.run(flood(installation, FACTOR * capacity, rig.sized(SECONDS)))
        afterwards = rig.share_of_full_speed(installation)
    return [Figure("capacity_per_s", capacity), *figures, Figure("speed_afterwards", afterwards, at_least=0.8)]
