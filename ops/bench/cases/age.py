"""What a long history costs: a start, a turn, a soak, and verifying its receipts."""

import json
import os
import statistics
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

from cases.rig import Figure, Installation, Rig

EVENTS, RECEIPTS, SOAK_SECONDS = 1_000_000, 1_000_000, 1200
RECEIPTS_A_TURN = 3
SAMPLES = 20


def events_a_turn(installation: Installation) -> int:
    def read(path: str) -> urllib.request.Request:
        return urllib.request.Request(installation.target.at(path), headers=installation.target.headers)

    installation.fill_to(1)
    with urllib.request.urlopen(read("/v1/sessions")) as reply:
        session = json.load(reply)["items"][0]["id"]
    with urllib.request.urlopen(read(f"/v1/sessions/{session}/events")) as events:
        names = (line.split()[1] for line in events if line.startswith(b"event:"))
        return next(count for count, name in enumerate(names, 1) if name == b"task_ended")


def history(rig: Rig) -> list[Figure]:
    aged, events = rig.aged, events_a_turn(rig.aged)
    aged.fill_to(-(-rig.sized(EVENTS) // events))
    return [
        Figure("events", aged.turns * events),
        Figure("up_s", aged.restart(), at_most=5),
        Figure("share_of_empty_speed", rig.share_of_full_speed(aged), at_least=0.8),
    ]


class Sample(NamedTuple):
    turns_per_s: float
    services_mb: float
    broker_mb: float
    descriptors: float
    consumers: float
    wal_mb: float


def sample(installation: Installation, seconds: float) -> Sample:
    speed, broker_mb = installation.turns_per_second(seconds), installation.broker_mb()
    # The broker keeps a folder for each consumer.
    consumers = list(installation.data.glob("nats/**/streams/*/obs/*"))
    wal = sum(log.stat().st_size for log in installation.data.glob("stores/*-wal"))
    services_mb = installation.memory_mb() - broker_mb
    return Sample(speed, services_mb, broker_mb, installation.descriptors(), len(consumers), wal / 1e6)


def soak(rig: Rig) -> list[Figure]:
    """At full speed. The first quarter fills the caches, and the last quarter is held against the second."""
    aged, samples, turns = rig.aged, [], rig.aged.turns
    for _ in range(SAMPLES):
        samples.append(sample(aged, rig.sized(SOAK_SECONDS) / SAMPLES))
        print(samples[-1], file=sys.stderr)
    figures, quarter = [Figure("turns", aged.turns - turns)], SAMPLES // 4
    for name, values in zip(Sample._fields, zip(*samples, strict=True), strict=True):
        early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        bound = {"at_least": round(0.8 * early)} if name == "turns_per_s" else {"at_most": round(1.1 * early)}
        figures += [Figure(f"{name}_early", early), Figure(f"{name}_late", late, **bound)]
    return [*figures, Figure("complaints", len(aged.complaints()), at_most=0)]


def save(installation: Installation, what: str) -> Path:
    file = installation.home / what
    with file.open("wb") as output:
        subprocess.run([installation.program, "--data", installation.data, "receipts", what], stdout=output, check=True)
    return file


def verify(rig: Rig) -> list[Figure]:
    rig.aged.fill_to(-(-rig.sized(RECEIPTS) // RECEIPTS_A_TURN))
    began = time.perf_counter()
    export, keys = save(rig.aged, "export"), save(rig.aged, "keys")
    exporting, began = time.perf_counter() - began, time.perf_counter()
    verifier = subprocess.Popen([rig.program, "receipts", "verify", export, "--trust", keys], stdout=sys.stderr)
    _, status, usage = os.wait4(verifier.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        sys.exit("the receipts do not verify")
    with export.open("rb") as lines:
        count = sum(1 for _ in lines)
    return [
        Figure("receipts", count),
        Figure("file_mb", export.stat().st_size / 1e6),
        Figure("export_s", exporting),
        Figure("verify_s", seconds),
        Figure("cores_used", (usage.ru_utime + usage.ru_stime) / seconds, at_least=0.8 * len(os.sched_getaffinity(0))),
        Figure("peak_mb", usage.ru_maxrss / 1e3),
    ]
