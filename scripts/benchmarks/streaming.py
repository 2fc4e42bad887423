"""A server's memory with many open streams, how soon events reach their readers, and what idle streams cost."""

import argparse
import asyncio
import json
import random
import resource
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

from sqlalchemy import event

from roundtable import Roundtable, Table
from roundtable.server import Limits, create_app
from roundtable.server.serving import allow_many_sockets, serving
from roundtable.testing import FunctionModel

IDLE_SECONDS = 10
# Readers of each session, and runs launched a second.
CASES = [(1, 10), (50, 2)]
TABLE = Table(model="m", seats=[{"id": "ann"}, {"id": "bob"}, {"id": "cy"}], routing=False, vote="number")


async def reply(request: object) -> str:
    await asyncio.sleep(random.uniform(0.1, 0.3))
    return "A reason. " * 100 + "\nANSWER: 1"


async def be_server(db: str, streams: int) -> None:
    """For each line that it reads, it prints its statements so far, its CPU time and its peak memory."""
    statements = []
    async with Roundtable(db, models={"m": FunctionModel(reply)}) as rt:
        app = create_app(rt, tables=[TABLE], limits=Limits(streams_per_user=streams, requests_per_minute=10**6))
        async with serving(app, "127.0.0.1", 0) as address:
            engine = app.state.service.store.engine.sync_engine
            event.listen(engine, "before_cursor_execute", lambda *_: statements.append(None))
            print(json.dumps([urlsplit(address).port, (await rt.create_key("ada")).key]), flush=True)
            while await asyncio.to_thread(sys.stdin.readline):
                print(json.dumps([len(statements), time.process_time(), peak_megabytes()]), flush=True)


class Site:
    """Bare sockets, so that the readers take little of the machine."""

    def __init__(self, server: asyncio.subprocess.Process, port: int, key: str) -> None:
        self.server, self.port, self.key = server, port, key
        self.delays: list[float] = []

    async def request(self, line: str, body: str = "") -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        headers = f"Host: localhost\r\nAuthorization: Bearer {self.key}\r\nContent-Type: application/json"
        writer.write(f"{line} HTTP/1.0\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 2"):
            raise SystemExit(f"{line}: {head.decode()}")
        return reader, writer

    async def post(self, path: str, **body: str) -> str:
        reader, writer = await self.request(f"POST /v1/{path}", json.dumps(body))
        made = json.loads(await reader.read())
        writer.close()
        return str(made["id"])

    async def read_a_run(self, reader: asyncio.StreamReader) -> None:
        """An event's time is taken as its transaction begins, so the delay includes the commit itself."""
        async for line in reader:
            if line.startswith(b"data: ") and (heard := json.loads(line[6:]))["seq"]:
                self.delays.append(1000 * (time.time() - datetime.fromisoformat(heard["at"]).timestamp()))
                if heard["type"] == "run.succeeded":
                    return
        raise SystemExit("A stream ended early.")

    async def meters(self) -> list[float]:
        assert self.server.stdin
        assert self.server.stdout
        self.server.stdin.write(b"\n")
        return list(json.loads(await self.server.stdout.readline()))


async def measure(db: str, streams: int, sessions: int, runs_a_second: float) -> None:
    pipe = asyncio.subprocess.PIPE
    command = [sys.executable, __file__, "--serve", db, "--streams", str(streams)]
    server = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    assert server.stdin
    assert server.stdout
    site = Site(server, *json.loads(await server.stdout.readline()))
    ids = [await site.post("sessions") for _ in range(sessions)]
    opened = [await site.request(f"GET /v1/sessions/{ids[number % sessions]}/events") for number in range(streams)]
    before = await site.meters()
    await asyncio.sleep(IDLE_SECONDS)
    statements, seconds, _ = (now - then for now, then in zip(await site.meters(), before, strict=True))
    async with asyncio.TaskGroup() as group:
        for reader, _writer in opened:
            group.create_task(site.read_a_run(reader))
        for session_id in ids:
            group.create_task(site.post("runs", task="How many?", session_id=session_id))
            await asyncio.sleep(1 / runs_a_second)
    print(
        f"{streams:,} streams on {sessions:,} sessions: peak {(await site.meters())[2]:.0f} MB; "
        f"{len(site.delays):,} events, median {median(site.delays):.0f} ms, "
        f"95th percentile {quantiles(site.delays, n=20)[-1]:.0f} ms; "
        f"idle, {statements / IDLE_SECONDS:.1f} statements a second and {seconds / IDLE_SECONDS:.1%} of a core"
    )
    server.stdin.close()
    await server.wait()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        asyncio.run(be_server(options.serve, options.streams))
        return
    allow_many_sockets()
    for readers_a_session, runs_a_second in CASES:
        with tempfile.TemporaryDirectory() as folder:
            sessions = max(1, options.streams // readers_a_session)
            asyncio.run(measure(str(Path(folder, "runs.db")), options.streams, sessions, runs_a_second))


if __name__ == "__main__":
    main()
