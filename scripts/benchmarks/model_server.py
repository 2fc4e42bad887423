"""The model as an OpenAI-compatible server on loopback. It prints its address, and ends with its stdin."""

import asyncio
import json
import re
import sys
from contextlib import closing, suppress

from workload import MANAGER, InstantModel

MODEL = InstantModel()
REPLY_SECONDS = 0.05


def completion(request: bytes) -> object:
    message = {"role": "assistant", "content": MODEL.reply("manager" if MANAGER.encode() in request else "seat")}
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 500, "total_tokens": 1500},
    }


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        while True:
            length = re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
            body = json.dumps(completion(await reader.readexactly(int(length[1]))) if length else MODEL.calls())
            await asyncio.sleep(REPLY_SECONDS)
            head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            writer.write(f"{head}\r\n\r\n{body}".encode())


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
