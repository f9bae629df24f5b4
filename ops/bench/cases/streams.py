"""5,000 slow answers stream at once, each to a follower of its own. Later, a flood goes to one who never reads."""

import asyncio
import json
import socket
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import aiohttp
import uvloop
from bench import CALLERS, percentile_ms
from slow_model import WORDS
from systems import Target

from cases.rig import Figure, Installation, Rig

STREAMS = 5000
WINDOW_SECONDS = 10


@dataclass
class Tally:
    streaming: int = 0
    most_streaming: int = 0
    whole: int = 0
    # Of the words since the last look.
    lags: list[float] = field(default_factory=list)


async def submit(http: aiohttp.ClientSession, target: Target, prompt: str) -> str:
    """Returns the path of its events."""
    async with http.post(target.at("/v1/tasks"), json={"prompt": prompt}) as reply:
        return f"/v1/sessions/{(await reply.json())['session_id']}/events"


async def follow(http: aiohttp.ClientSession, target: Target, door: asyncio.Semaphore, tally: Tally) -> None:
    async with door:
        events = await http.get(target.at(await submit(http, target, "Talk")))
    text, name = "", b""
    async with events:
        async for line in events.content:
            if line.startswith(b"event:"):
                name = line[6:].strip()
            elif line.startswith(b"data:") and name == b"delta":
                piece = json.loads(line[5:])["text"]
                tally.streaming += not text
                tally.most_streaming = max(tally.most_streaming, tally.streaming)
                tally.lags.append(time.monotonic() - float(piece.rpartition("@")[2]))
                text += piece
            elif line.startswith(b"data:") and name == b"task_ended":
                words, output = text.split(), json.loads(line[5:])["task"]["output"] or ""
                numbers = [int(word.partition("@")[0]) for word in words]
                tally.whole += numbers == list(range(WORDS)) and words == output.split()
                tally.streaming -= bool(text)
                return


async def stall(http: aiohttp.ClientSession, target: Target, reader: socket.socket) -> None:
    path, gateway = await submit(http, target, "Flood"), urlsplit(target.url)
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    reader.connect((gateway.hostname, gateway.port))
    key = target.headers["authorization"]
    reader.sendall(f"GET {path} HTTP/1.1\r\nhost: {gateway.netloc}\r\nauthorization: {key}\r\n\r\n".encode())


async def lags_over(seconds: float, tally: Tally) -> list[float]:
    tally.lags = []
    await asyncio.sleep(seconds)
    return list(tally.lags)


async def measure(installation: Installation, count: int) -> list[Figure]:
    target, tally, door = installation.target, Tally(), asyncio.Semaphore(CALLERS)
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=target.headers, connector=connector, raise_for_status=True) as http:
        followers = asyncio.gather(*(follow(http, target, door, tally) for _ in range(count)))
        while tally.most_streaming < count and not tally.whole and not followers.done():
            await asyncio.sleep(0.1)
        cpu = installation.cpu_seconds()
        calm = await lags_over(WINDOW_SECONDS, tally)
        cpu = installation.cpu_seconds() - cpu
        with socket.socket() as reader:
            await stall(http, target, reader)
            await asyncio.sleep(WINDOW_SECONDS)
            stalled = await lags_over(WINDOW_SECONDS, tally)
            memory_mb = await asyncio.to_thread(installation.memory_mb)
            broker_mb = installation.broker_mb()
            await followers
    return [
        Figure("at_once", tally.most_streaming, at_least=count),
        Figure("lost", count - tally.whole, at_most=0),
        Figure("memory_mb", memory_mb, at_most=1000),
        Figure("broker_mb", broker_mb),
        Figure("cpu_percent", 100 * cpu / WINDOW_SECONDS),
        Figure("lag_p50_ms", percentile_ms(calm, 50)),
        Figure("lag_p99_ms", percentile_ms(calm, 99)),
        Figure("stalled_lag_p50_ms", percentile_ms(stalled, 50), at_most=round(2 * percentile_ms(calm, 50) + 5)),
        Figure("stalled_lag_p99_ms", percentile_ms(stalled, 99)),
        Figure("complaints", len(installation.complaints()), at_most=0),
    ]


def run(rig: Rig) -> list[Figure]:
    with rig.installation("limits.concurrent_tasks = 6000", model="slow_model.py") as installation:
        return uvloop.run(measure(installation, rig.sized(STREAMS)))
