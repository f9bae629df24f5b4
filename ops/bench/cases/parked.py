"""100,000 tasks wait for approval, and then some, picked at random, are approved one by one."""

import random
import sys
import time

import aiohttp
import uvloop
from bench import check, fill, new_note, percentile_ms
from systems import Target

from cases.rig import Figure, Rig

TASKS, RESUMED = 100_000, 200
# nats-server remembers the id of each message for two minutes, and at rest Go collects garbage every two.
SETTLE_SECONDS, IDLE_SECONDS = 270, 10

Parked = tuple[str, dict[str, object]]


async def resume(target: Target, tasks: list[Parked]) -> list[float]:
    """Each time is from the decision until the task's answer, so it includes the write and a model call."""
    times = []
    async with aiohttp.ClientSession(headers=target.headers, raise_for_status=True) as http:
        for note, task in tasks:
            async with http.get(target.at(f"/v1/approvals?session_id={task['session_id']}")) as reply:
                [approval] = (await reply.json())["items"]
            began = time.perf_counter()
            async with http.post(target.at(f"/v1/approvals/{approval['id']}"), json={"decision": "once"}) as reply:
                await reply.read()
            async with http.get(target.at(f"/v1/tasks/{task['id']}?wait=60")) as reply:
                check(target, note, await reply.json())
            times.append(time.perf_counter() - began)
    return times


def run(rig: Rig) -> list[Figure]:
    parked: list[Parked] = []

    async def park(http: aiohttp.ClientSession, target: Target) -> None:
        note = new_note()
        async with http.post(target.url, json={"prompt": f"Write {note}"}, headers=target.headers) as reply:
            task = await reply.json(content_type=None)
        if task.get("status") != "awaiting_approval":
            sys.exit(f"the task for {note} did not park: {task}")
        parked.append((note, task))

    with rig.installation("approvals.expire_seconds = 86_400") as installation:
        idle_cpu, idle_mb = installation.cpu_percent(IDLE_SECONDS), installation.memory_mb()
        began = time.perf_counter()
        uvloop.run(fill(installation.target, rig.sized(TASKS), park))
        parking = time.perf_counter() - began
        time.sleep(rig.sized(SETTLE_SECONDS))
        cpu, memory_mb = installation.cpu_percent(IDLE_SECONDS), installation.memory_mb()
        broker_mb = installation.broker_mb()
        times = uvloop.run(resume(installation.target, random.Random(1).sample(parked, min(RESUMED, len(parked)))))
        installation.restart()
        time.sleep(IDLE_SECONDS)
        return [
            Figure("parked", len(parked)),
            Figure("parked_per_s", len(parked) / parking),
            Figure("idle_mb", idle_mb),
            Figure("mb_over_idle", memory_mb - idle_mb, at_most=100),
            Figure("broker_mb", broker_mb),
            Figure("mb_over_idle_after_restart", installation.memory_mb() - idle_mb, at_most=100),
            Figure("idle_cpu_percent", idle_cpu),
            Figure("cpu_percent_over_idle", cpu - idle_cpu, at_most=1),
            Figure("resume_p50_ms", percentile_ms(times, 50)),
            Figure("resume_worst_ms", 1000 * max(times), at_most=100),
        ]
