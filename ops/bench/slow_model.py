"""A Chat Completions server that says one word a second, for a minute. Usage: slow_model.py PORT

Each word is its number and the time at which it was sent, so a reader can tell what is missing or late.
To a prompt with `Flood` in it, each word comes with 128 KiB of padding.
"""

import asyncio
import json
import re
import sys
import time
from contextlib import closing, suppress

import uvloop

WORDS = 60
PADDING = " " * (128 << 10)


def event(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        head = await reader.readuntil(b"\r\n\r\n")
        [length] = re.findall(rb"content-length: *(\d+)", head.lower())
        padding = PADDING if b"Flood" in await reader.readexactly(int(length)) else " "
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
        for number in range(WORDS):
            writer.write(event({"content": f"{number}@{time.monotonic():.3f}{padding}"}))
            await asyncio.sleep(1)
        writer.write(event({}, "stop") + b"data: [DONE]\n\n")


async def main(port: int) -> None:
    await (await asyncio.start_server(answer, "127.0.0.1", port, backlog=4096)).serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
