"""Where a turn's time goes, and the floor that the disk's syncs set."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from cases.rig import Figure, Installation, Rig

SECONDS = 3
ENTRY = b"x" * 1024


def syncs_per_second(folder: Path, files: int) -> float:
    """Each file gets one append and one sync at a time, as a stream does."""

    def append(number: int) -> int:
        count, until = 0, time.perf_counter() + SECONDS
        with (folder / f"synced-{number}").open("ab", buffering=0) as file:
            while time.perf_counter() < until:
                file.write(ENTRY)
                os.fsync(file.fileno())
                count += 1
        return count

    with ThreadPoolExecutor(files) as threads:
        return sum(threads.map(append, range(files))) / SECONDS


def cpu_by_process(installation: Installation) -> dict[str, float]:
    def name(process: psutil.Process) -> str:
        command, service, *_ = process.cmdline()[1:]
        return {"serve": service, "up": "up"}.get(command, "nats")

    return {name(process): sum(process.cpu_times()[:2]) for process in installation.all()}


def run(rig: Rig) -> list[Figure]:
    with rig.installation() as installation:
        alone, together = (syncs_per_second(installation.home, files) for files in (1, 4))
        before, machine = cpu_by_process(installation), psutil.cpu_times()
        speed = installation.turns_per_second()
        after, later = cpu_by_process(installation), psutil.cpu_times()
    idle = later.idle + later.iowait - machine.idle - machine.iowait
    return [
        Figure("one_file_syncs_per_s", alone),
        Figure("four_files_syncs_per_s", together),
        Figure("turns_per_s", speed),
        *(Figure(f"{name}_ms", 1000 * (after[name] - before[name]) / installation.turns) for name in after),
        Figure("idle_ms", 1000 * idle / installation.turns),
    ]
