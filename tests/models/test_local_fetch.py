"""Getting a local model's weights, from an imitation of Hugging Face on loopback."""

import asyncio
import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from roundtable.models import ModelError
from roundtable.models.local.weights import fetch, find_source
from tests.models.test_local import local

COMMIT = "c" * 40
LLAMA = {
    "model_type": "llama",
    "vocab_size": 2,
    "max_position_embeddings": 8,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "rms_norm_eps": 1e-5,
}
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel"},
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": ["a b"]},
    "added_tokens": [],
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        content = self.answer()
        self.server.downloads.append(self.path)
        if self.path.endswith(".gguf"):
            self.server.downloading.set()
            self.server.may_send.wait()
        with suppress(ConnectionError):
            self.wfile.write(content)

    def answer(self):
        files, path = self.server.files, self.path.partition("?")[0]
        if "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in files.items()
            ]
            content = json.dumps(entries).encode()
        elif path.startswith("/api/"):
            content = json.dumps(
                {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            ).encode()
        else:
            content = files.get(path.split("/", 5)[-1], b"")
        self.send_response(self.server.status if content else 404)
        self.send_header("x-repo-commit", COMMIT)
        self.send_header("etag", hashlib.sha1(content).hexdigest())
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        return content

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.files, hub.downloads, hub.status = {"q4/m.gguf": b"not really weights"}, [], 200
        hub.downloading, hub.may_send = threading.Event(), threading.Event()
        hub.may_send.set()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "600")
        monkeypatch.setenv("ROUNDTABLE_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.may_send.set()
        hub.shutdown()


def repository(config=LLAMA, tokenizer=TOKENIZER):
    weights = np.ones((2, 32), np.float32).tobytes()
    entry = {"dtype": "F32", "shape": [2, 32], "data_offsets": [0, len(weights)]}
    header = json.dumps({"model.embed_tokens.weight": entry}).encode()
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": len(header).to_bytes(8, "little") + header + weights,
    }


async def failure(source):
    async with local(source) as model:
        with pytest.raises(ModelError) as raised:
            await model.prepare(lambda *report: None)
    return raised.value


async def test_a_gguf_file_is_downloaded_once_with_progress(hub):
    reports = []
    await fetch("a/b:q4/m.gguf", lambda *report: reports.append(report))
    assert find_source("a/b:q4/m.gguf").path.read_bytes() == b"not really weights"
    assert reports[-2:] == [("download", 18, 18)] * 2  # From the transfer itself, and after it.
    hub.status = 500
    assert "llama.cpp cannot load" in (await failure("a/b:q4/m.gguf")).message


async def test_a_stalled_download_stops_only_when_its_last_caller_leaves(hub, tmp_path):
    hub.may_send.clear()
    async with local("a/b:q4/m.gguf") as model:
        first, last = (asyncio.create_task(model.prepare(lambda *report: None)) for _ in range(2))
        assert await asyncio.to_thread(hub.downloading.wait, 60)
        first.cancel()
        await asyncio.wait([first])
        assert not last.done()
        assert list(tmp_path.rglob("*.incomplete"))
        last.cancel()
        await asyncio.wait([last])
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert not list(tmp_path.rglob("*.incomplete"))
        with FileLock(find_source("a/b:q4/m.gguf").path.with_suffix(".lock"), blocking=False):
            pass  # The downloading process held it.


@pytest.mark.parametrize("source", ["a/b", "a/b:q4/m.gguf"])
@pytest.mark.parametrize(
    ("status", "code"), [(404, "unknown_model"), (401, "unknown_model"), (501, "model_unreachable")]
)
async def test_a_failed_download_is_explained(hub, source, status, code):
    hub.status = status
    error = await failure(source)
    assert error.code == code
    assert f"local:{source}" in error.message


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (repository(LLAMA | {"model_type": "gpt2"}), "its architecture is 'gpt2'"),
        (repository(LLAMA | {"rope_scaling": {"factor": 8}}), "position embeddings"),
        (repository(tokenizer=TOKENIZER | {"pre_tokenizer": None}), "tokenizer"),
        ({"m.gguf": b"weights"}, "no config.json"),
    ],
)
async def test_what_cannot_be_converted_is_refused_before_its_weights_come(hub, files, reason):
    hub.files = files
    error = await failure("a/b")
    assert error.code == "unknown_model"
    assert reason in error.message
    assert not any(path.endswith(".safetensors") for path in hub.downloads)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
async def test_a_full_disk_is_explained_and_leaves_no_model(hub):
    hub.files = repository()
    target = find_source("a/b").path
    target.parent.mkdir(parents=True)
    target.with_suffix(".partial").symlink_to("/dev/full")
    assert "disk is full" in (await failure("a/b")).message
    assert [file for file in target.parent.iterdir() if file.suffix != ".lock"] == []
    await fetch("a/b", lambda *report: None)
    assert target.read_bytes().startswith(b"GGUF")
