"""The benchmark's turn as a Restate service. Usage: restate_agent.py PORT MODEL_URL ROOT

Each model call and each write is a journalled step. The model client is as lean as it can be, so that the engine is
what is measured. It uses Restate's Python SDK; the Rust one would be faster.
"""

import json
import sys
from pathlib import Path
from typing import Any, cast

import aiohttp
import hypercorn.asyncio
import restate
import uvloop
from hypercorn.typing import Framework

Message = dict[str, Any]


def agent(http: aiohttp.ClientSession, model_url: str, root: Path) -> restate.Service:
    service = restate.Service("agent")

    async def complete(history: list[Message]) -> Message:
        request = {"model": "scripted", "stream": True, "messages": history}
        async with http.post(f"{model_url}/chat/completions", json=request) as response:
            chunks = [json.loads(line[6:]) async for line in response.content if line.startswith(b"data: {")]
        deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
        return {
            "role": "assistant",
            "content": "".join(delta.get("content", "") for delta in deltas),
            "tool_calls": [call for delta in deltas for call in delta.get("tool_calls", [])],
        }

    async def fs_write(path: str, content: str) -> str:
        return f"wrote {(root / path).write_text(content)} characters"

    @service.handler()
    async def turn(context: restate.Context, task: dict[str, str]) -> dict[str, str]:
        history: list[Message] = [{"role": "user", "content": task["prompt"]}]
        while True:
            reply: Message = await context.run_typed("model", complete, history=history)
            if not reply["tool_calls"]:
                return {"output": reply["content"]}
            history.append(reply)
            for call in reply["tool_calls"]:
                result = await context.run_typed("tool", fs_write, **json.loads(call["function"]["arguments"]))
                history.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    return service


async def main(port: str, model_url: str, root: str) -> None:
    config = hypercorn.Config()
    config.bind = [f"127.0.0.1:{port}"]
    # Restate keeps one connection, which the default would close after 1,000 requests.
    config.keep_alive_max_requests = sys.maxsize
    async with aiohttp.ClientSession() as http:
        await hypercorn.asyncio.serve(cast(Framework, restate.app([agent(http, model_url, Path(root))])), config)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
