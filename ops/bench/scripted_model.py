"""A Chat Completions server that takes no time to think. Usage: scripted_model.py PORT

It asks to write the note that the last prompt names. To a tool's result or a request for a summary, it
answers in 20 chunks. It shares the machine with the system under test, so its replies are encoded beforehand and it
parses no JSON.
"""

import asyncio
import json
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

import uvloop

WORDS = ["Done", *(f" {number}" for number in range(1, 20))]
ANSWER = "".join(WORDS)
CONTENT = "done"


def stream(deltas: Sequence[Mapping[str, object]], finish_reason: str) -> bytes:
    def event(**fields: object) -> str:
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted", **fields}
        return f"data: {json.dumps(chunk)}\n\n"

    events = [event(choices=[{"index": 0, "delta": delta, "finish_reason": None}]) for delta in deltas]
    events.append(event(choices=[{"index": 0, "delta": {}, "finish_reason": finish_reason}]))
    events.append(event(choices=[], usage={"prompt_tokens": 50, "completion_tokens": 20, "total_tokens": 70}))
    return "".join([*events, "data: [DONE]\n\n"]).encode()


WRITE = {"name": "fs_write", "arguments": json.dumps({"path": "NOTE", "content": CONTENT})}
CALL = {"index": 0, "id": "call_0", "type": "function", "function": WRITE}
CALLING = stream([{"role": "assistant", "tool_calls": [CALL]}], "tool_calls")
ANSWERING = stream([{"role": "assistant", "content": word} for word in WORDS], "stop")


def reply(request: bytes) -> bytes:
    if request.rfind(b'"tool"') > request.rfind(b'"user"') or b'"Summarise ' in request:
        return ANSWERING
    note = request.rindex(b"note-")
    return CALLING.replace(b"NOTE", request[note : request.index(b".txt", note)] + b".txt")


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            [length] = re.findall(rb"content-length: *(\d+)", head.lower())
            body = reply(await reader.readexactly(int(length)))
            writer.write(
                b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n%b"
                % (len(body), body)
            )


async def main(port: int) -> None:
    await (await asyncio.start_server(converse, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
