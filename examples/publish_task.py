"""Runs one task with a stock NATS client. Usage: publish_task.py DATA_DIR/endpoint.json PROMPT"""

import asyncio
import json
import ssl
import sys
import uuid
from pathlib import Path

import nats


async def main(login: dict[str, str], prompt: str) -> None:
    tls = ssl.create_default_context(cafile=login["ca_file"]) if "ca_file" in login else None
    async with await nats.connect(login["url"], user=login["user"], password=login["password"], tls=tls) as client:
        jetstream, task_id = client.jetstream(), uuid.uuid4().hex
        await jetstream.publish("tasks.default", json.dumps({"id": task_id, "prompt": prompt}).encode())
        results = await jetstream.subscribe(f"results.default.{task_id}", ordered_consumer=True)
        task = json.loads((await results.next_msg(timeout=600)).data)
    if task["status"] != "completed":
        sys.exit(f"{task['status']}: {task['error']}")
    print(task["output"])


asyncio.run(main(json.loads(Path(sys.argv[1]).read_bytes())["nats"], sys.argv[2]))
