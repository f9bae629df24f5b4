"""Starts each system under test on loopback, in a temporary directory, and accounts for its processes."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

import psutil

HERE = Path(__file__).absolute().parent
START_SECONDS = 90
ALLOW_WRITES = 'rules = [{ tool = "fs_write", decision = "allow" }]'


class Target(NamedTuple):
    """Where to send a prompt, and where its file should appear."""

    url: str
    headers: dict[str, str]
    root: Path

    def at(self, path: str) -> str:
        return urljoin(self.url, path)


class Processes(ExitStack):
    """All the processes of one system, its stores included. They end with the `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="chancery-bench-")))
        self.root = self.home / "files"
        self.root.mkdir()
        self._log = self.enter_context((self.home / "log").open("w+"))
        self._children: list[subprocess.Popen[bytes]] = []

    def spawn(self, *words: object, user: str | None = None) -> None:
        command, env = [str(word) for word in words], {**os.environ, "DO_NOT_TRACK": "1"}
        child = self.enter_context(
            subprocess.Popen(command, cwd=self.home, env=env, stdout=self._log, stderr=self._log, user=user)
        )
        self.callback(child.terminate)
        self._children.append(child)

    def wait_for(self, what: str, attempt: Callable[[], object]) -> None:
        """Repeats `attempt` until it raises no OSError."""
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline and all(child.poll() is None for child in self._children):
            with suppress(OSError):
                attempt()
                return
            time.sleep(0.01)
        self._log.seek(0)
        sys.exit(f"{what} did not start:\n{self._log.read()}")

    def wait_for_port(self, what: str, port: int) -> None:
        self.wait_for(what, lambda: socket.create_connection(("127.0.0.1", port)).close())

    def stop_last(self) -> None:
        child = self._children.pop()
        child.terminate()
        child.wait()

    def complaints(self) -> list[str]:
        """The warnings and errors that have been logged."""
        return [line for line in (self.home / "log").read_text().splitlines() if re.search("WARN|ERROR", line)]

    def cpu_seconds(self) -> float:
        return self._sum(lambda process: process.cpu_times().user + process.cpu_times().system)

    def memory_mb(self) -> float:
        """Proportional set size, which counts a shared page once."""
        return self._sum(lambda process: process.memory_full_info().pss / 1e6)

    def descriptors(self) -> float:
        return self._sum(psutil.Process.num_fds)

    def all(self) -> list[psutil.Process]:
        parents = [psutil.Process(child.pid) for child in self._children]
        return [process for parent in parents for process in [parent, *parent.children(recursive=True)]]

    def _sum(self, measure: Callable[[psutil.Process], float]) -> float:
        return sum(map(measure, self.all()))


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def start_model(processes: Processes, script: str = "scripted_model.py") -> str:
    [port] = free_ports(1)
    processes.spawn(sys.executable, HERE / script, port)
    processes.wait_for_port("the model", port)
    return f"http://127.0.0.1:{port}/v1"


def start_chancery(
    processes: Processes, program: Path, model_url: str, window: int | None = None, settings: str = ALLOW_WRITES
) -> Target:
    context = f", context_tokens = {window}" if window else ""
    (processes.home / "chancery.toml").write_text(f"""
        models.default = {{ provider = "openai", base_url = "{model_url}", model = "scripted"{context} }}
        tools.roots = ["files"]
        memory.observe = false
        limits.tasks_per_minute = 1_000_000
        {settings}
    """)
    processes.spawn(program, "up", "--config", "chancery.toml", "--data", "data", "--listen", "127.0.0.1:0")
    file = processes.home / "data/endpoint.json"
    processes.wait_for("Chancery", file.stat)
    endpoint = json.loads(file.read_bytes())
    headers = {"authorization": f"Bearer {endpoint['token']}"}
    return Target(f"{endpoint['http']}/v1/tasks?wait=60", headers, processes.root)


def start_postgres(processes: Processes, program: Path) -> str:
    [port] = free_ports(1)
    data, user = processes.home / "postgres", "nobody" if os.geteuid() == 0 else None
    data.mkdir()
    if user:
        # PostgreSQL refuses to run as root.
        processes.home.chmod(0o755)
        shutil.chown(data, user)
    initdb: list[str | Path] = [
        program.with_name("initdb"),
        "--username",
        "bench",
        "--auth",
        "trust",
        "--encoding",
        "UTF8",
        data,
    ]
    subprocess.run(initdb, check=True, capture_output=True, cwd=processes.home, user=user)
    processes.spawn(program, "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", user=user)
    processes.wait_for_port("PostgreSQL", port)
    return f"postgresql://bench@127.0.0.1:{port}/postgres"


def start_langgraph(processes: Processes, postgres: Path, model_url: str) -> Target:
    [port] = free_ports(1)
    database = start_postgres(processes, postgres)
    processes.spawn(sys.executable, HERE / "langgraph_agent.py", port, model_url, processes.root, database)
    processes.wait_for_port("LangGraph's agent", port)
    return Target(f"http://127.0.0.1:{port}/turn", {}, processes.root)


def start_restate(processes: Processes, program: Path, model_url: str) -> Target:
    agent, node, admin, ingress = free_ports(4)
    processes.spawn(sys.executable, HERE / "restate_agent.py", agent, model_url, processes.root)
    processes.wait_for_port("Restate's agent", agent)
    (processes.home / "restate.toml").write_text(f"""
        disable-telemetry = true
        log-filter = "warn"
        default-num-partitions = {os.cpu_count()}
        listen-mode = "tcp"
        bind-ip = "127.0.0.1"
        bind-address = "127.0.0.1:{node}"
        advertised-address = "http://127.0.0.1:{node}"
        admin.bind-address = "127.0.0.1:{admin}"
        ingress.bind-address = "127.0.0.1:{ingress}"
    """)
    processes.spawn(program, "--config-file", "restate.toml")
    register = urllib.request.Request(
        f"http://127.0.0.1:{admin}/deployments",
        json.dumps({"uri": f"http://127.0.0.1:{agent}"}).encode(),
        {"content-type": "application/json"},
    )
    processes.wait_for("Restate", lambda: urllib.request.urlopen(register).close())
    processes.wait_for_port("Restate's ingress", ingress)
    return Target(f"http://127.0.0.1:{ingress}/agent/turn", {}, processes.root)
