"""What the cases share."""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path

import uvloop
from bench import CALLERS, fill, load
from systems import ALLOW_WRITES, Processes, Target, start_chancery, start_model

ROUNDS, ROUND_SECONDS = 3, 8


@dataclass
class Figure:
    name: str
    value: float
    at_most: float = inf
    at_least: float = -inf

    def is_missed(self) -> bool:
        return not self.at_least <= self.value <= self.at_most

    def shown(self) -> object:
        value = round(self.value, 2)
        if self.at_most < inf:
            return f"{value} (at most {self.at_most})"
        return f"{value} (at least {self.at_least})" if self.at_least > -inf else value


class Installation(Processes):
    def __init__(self, program: Path, model_url: str, settings: str) -> None:
        super().__init__()
        self.program, self._model_url, self._settings = program, model_url, settings
        self.data = self.home / "data"
        self.turns = 0

    def start(self) -> float:
        """Returns the seconds until it was ready."""
        began = time.perf_counter()
        self.target: Target = start_chancery(self, self.program, self._model_url, settings=self._settings)
        return time.perf_counter() - began

    def restart(self) -> float:
        self.stop_last()
        return self.start()

    def fill_to(self, turns: int) -> None:
        while self.turns < turns:
            count = min(turns - self.turns, 5000)
            uvloop.run(fill(self.target, count))
            self._count(count)

    def turns_per_second(self, seconds: float = ROUND_SECONDS) -> float:
        times, elapsed = uvloop.run(load(self.target, CALLERS, seconds))
        self._count(len(times))
        return len(times) / elapsed

    def _count(self, turns: int) -> None:
        """A folder of a million files would measure the file system."""
        self.turns += turns
        done = self.home / f"files-{self.turns}"
        done.mkdir()
        for note in self.root.glob("note-*"):
            note.rename(done / note.name)

    def broker_mb(self) -> float:
        [broker] = [process for process in self.all() if process.name().startswith("nats-server")]
        return broker.memory_full_info().pss / 1e6

    def cpu_percent(self, seconds: float) -> float:
        """Of one core, over the next `seconds`."""
        before = self.cpu_seconds()
        time.sleep(seconds)
        return 100 * (self.cpu_seconds() - before) / seconds


class Rig(ExitStack):
    def __init__(self, program: Path, size: float) -> None:
        super().__init__()
        self.program, self._size = program, size

    def sized(self, count: int) -> int:
        return max(1, round(count * self._size))

    @contextmanager
    def installation(self, settings: str = ALLOW_WRITES, model: str = "scripted_model.py") -> Iterator[Installation]:
        with Processes() as helper, Installation(self.program, start_model(helper, model), settings) as installation:
            installation.start()
            yield installation

    @cached_property
    def aged(self) -> Installation:
        """One installation for the cases that need a long history, each of which adds to it."""
        return self.enter_context(self.installation())

    def share_of_full_speed(self, installation: Installation) -> float:
        """Against an empty one. They take turns, because the machine's speed drifts."""
        with self.installation() as empty:
            rounds = [installation.turns_per_second() / empty.turns_per_second() for _ in range(ROUNDS)]
        return statistics.median(rounds)
