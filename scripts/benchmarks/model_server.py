"""The model as a server on loopback. It prints its address, and ends with its stdin."""

import asyncio
import json
import re
import sys
from collections.abc import Iterator
from contextlib import closing, suppress

from protocols import PROTOCOLS
from workload import MANAGER, InstantModel

MODEL = InstantModel()
REPLY_SECONDS = 0.05
PIECE_SECONDS = 0.02


async def send_whole(writer: asyncio.StreamWriter, content: object) -> None:
    body = json.dumps(content)
    await asyncio.sleep(REPLY_SECONDS)
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    writer.write(f"{head}\r\n\r\n{body}".encode())


async def send_in_pieces(writer: asyncio.StreamWriter, events: Iterator[str]) -> None:
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
    for event in events:
        await asyncio.sleep(PIECE_SECONDS)
        data = f"{event}\n\n".encode()
        writer.write(b"%x\r\n%b\r\n" % (len(data), data))
    writer.write(b"0\r\n\r\n")


async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            if not (length := re.search(rb"(?i)content-length: (\d+)", head)):
                await send_whole(writer, MODEL.calls())
                continue
            request = await reader.readexactly(int(length[1]))
            text = MODEL.reply("manager" if MANAGER.encode() in request else "seat")
            protocol = next(protocol for path, protocol in PROTOCOLS.items() if path in head)
            if b'"stream":true' in request or b"alt=sse" in head:
                await send_in_pieces(writer, protocol.events(text))
            else:
                await send_whole(writer, protocol.whole(text))


async def main() -> None:
    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
