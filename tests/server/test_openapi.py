"""The OpenAPI document is complete, and no request that it suggests, valid or not, makes the server fail."""

import asyncio
import json
import sys

import pytest

from roundtable.server import Limits
from tests.support.panel import ASK, Panel
from tests.support.server import ok

# They never end.
STREAMS = "^stream_(session|pauses|run)$"


async def test_every_operation_says_what_it_returns_and_how_it_refuses(serve):
    document = ok(await (await serve()).with_key(None).get("/openapi.json"))
    for path, methods in document["paths"].items():
        for operation in methods.values():
            responses = operation["responses"]
            assert any("content" in responses[code] or code == "204" for code in responses if code < "300"), path
            assert list(responses["503"]["content"]) == ["application/problem+json"], path
            assert ("security" in operation) == path.startswith("/v1/"), path
    assert "HTTPValidationError" not in json.dumps(document)


@pytest.mark.slow
async def test_schemathesis_finds_no_server_error(serve, tmp_path):
    server = await serve(Panel(manager=ASK), limits=Limits(requests_per_minute=10**6))
    key = await server.key(role="admin")
    ada = server.with_key(key)
    run = await ada.run()
    batch = ok(await ada.post("/v1/batches", files={"file": ("t.csv", b"task\nWhy?")}), 202)
    real = {"run_id": run["id"], "pause_id": run["pauses"][0]["id"], "session_id": run["session_id"]}
    real |= {"batch_id": batch["id"], "table": "panel"}
    # With made-up ids, nearly every request would end at a 404.
    settings = [f'"path.{name}" = "{value}"' for name, value in real.items()] + ['"header.On-Behalf-Of" = "ada"']
    (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", *settings]))
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--checks {checks} --phases fuzzing --mode all --max-examples 6 --seed 1 --no-shrink --warnings off"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options.split()]
    command += ["--exclude-operation-id-regex", f"{STREAMS}|^revoke_key$", "--header", f"Authorization: Bearer {key}"]
    process = await asyncio.create_subprocess_exec(*command, cwd=tmp_path, stdout=asyncio.subprocess.PIPE)
    output = (await process.communicate())[0].decode()
    assert (process.returncode, " passed" in output) == (0, True), output
