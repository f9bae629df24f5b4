"""The least that a lone turn could take here, and what an idle installation's memory holds."""

import json
import socket
import statistics
import time
from collections import Counter
from urllib.parse import urlsplit

import uvloop
from bench import load, percentile_ms

from cases.costs import syncs_per_second
from cases.rig import Figure, Installation, Rig

SECONDS = 5
# What a turn waits for, one after another. The syncs are of the queued task, four appends, three receipts, two rows of
# usage, the file, its folder and the task's row. The passages through the broker are the submission, the queued task,
# both ways of eight requests, four appends and the notice of the answer.
SYNCS, PASSAGES = 13, 23


def ping_ms(installation: Installation) -> float:
    """Into the broker and out again, which is the least that passing a message on can take."""
    bus = json.loads((installation.data / "endpoint.json").read_text())["nats"]
    address, login = urlsplit(bus["url"]), {"user": bus["user"], "pass": bus["password"], "verbose": False}
    with socket.create_connection((address.hostname, address.port or 0)) as link, link.makefile("rb") as lines:
        link.sendall(f"CONNECT {json.dumps(login)}\r\n".encode())

        def ping() -> float:
            began = time.perf_counter()
            link.sendall(b"PING\r\n")
            next(line for line in lines if line == b"PONG\r\n")
            return 1000 * (time.perf_counter() - began)

        return statistics.median(ping() for _ in range(2000))


def memory_by_use(installation: Installation) -> dict[str, float]:
    """Pages of the binary that a process has written to are nearly all its relocations."""
    used: Counter[str] = Counter()
    for process in installation.all():
        for mapping in process.memory_maps(grouped=False):
            if process.name().startswith("nats-server"):
                used["broker"] += mapping.pss
            elif mapping.path == str(installation.program.resolve()):
                used.update(relocations=mapping.anonymous, code=mapping.pss - mapping.anonymous)
            else:
                used["rest"] += mapping.pss
    return {use: size / 1e6 for use, size in used.items()}


def run(rig: Rig) -> list[Figure]:
    with rig.installation() as installation:
        memory = memory_by_use(installation)
        sync, ping = 1000 / syncs_per_second(installation.home, 1), ping_ms(installation)
        cpu_before = installation.cpu_seconds()
        times, _ = uvloop.run(load(installation.target, 1, SECONDS))
        cpu = installation.cpu_seconds() - cpu_before
    return [
        Figure("sync_ms", sync),
        Figure("ping_ms", ping),
        Figure("floor_ms", SYNCS * sync + PASSAGES * ping),
        Figure("p50_alone_ms", percentile_ms(times, 50)),
        Figure("cpu_alone_ms", 1000 * cpu / len(times)),
        *(Figure(f"idle_{use}_mb", size) for use, size in memory.items()),
    ]
