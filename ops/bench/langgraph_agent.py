"""The benchmark's turn as a LangGraph agent. Usage: langgraph_agent.py PORT MODEL_URL ROOT POSTGRES_URL

It uses LangChain's model client, as LangGraph's users do, and stores each step before it takes the next.
"""

import asyncio
import sys
import uuid
from pathlib import Path
from typing import Any

import uvloop
from aiohttp import web
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool


async def main(port: str, model_url: str, root: str, database: str) -> None:
    async def fs_write(path: str, content: str) -> str:
        """Create or overwrite a file."""
        return f"wrote {Path(root, path).write_text(content)} characters"

    settings: dict[str, Any] = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(database, kwargs=settings, max_size=16, open=False) as connections:
        checkpoints = AsyncPostgresSaver(connections)
        await checkpoints.setup()
        model = ChatOpenAI(base_url=model_url, model="scripted", api_key="unused", streaming=True)
        graph = create_agent(model, tools=[fs_write], checkpointer=checkpoints)

        async def turn(request: web.Request) -> web.Response:
            start = {"messages": [{"role": "user", "content": (await request.json())["prompt"]}]}
            end = await graph.ainvoke(start, {"configurable": {"thread_id": uuid.uuid4().hex}}, durability="sync")
            return web.json_response({"output": end["messages"][-1].text})

        site = web.Application()
        site.add_routes([web.post("/turn", turn)])
        server = web.AppRunner(site, access_log=None)
        await server.setup()
        await web.TCPSite(server, "127.0.0.1", int(port)).start()
        await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
