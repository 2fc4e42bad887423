"""llama.cpp's server, inside this process and closed to everyone else."""

import mmap
import os
import secrets
import struct
from importlib.resources import files
from pathlib import Path
from typing import Any

import xllamacpp  # type: ignore[import-untyped]

from roundtable.models.local import PARALLEL_REQUESTS
from roundtable.models.protocol import ModelError


class Server:
    """A running server. Making one blocks until the weights are loaded."""

    def __init__(self, path: Path, context_tokens: int, *, small: bool) -> None:
        self.key = secrets.token_urlsafe()
        try:
            parameters = _parameters(path, context_tokens, small)
            _close_off(parameters, self.key)
            _read_ahead(path)
            self._server = xllamacpp.Server(parameters)
        except (OSError, RuntimeError, ValueError) as error:
            raise ModelError(
                f"llama.cpp cannot load {path}. The file may be damaged, of an architecture that it does "
                f"not know, or too large for the memory. ({error})"
            ) from error
        self.url = f"{self._server.listening_address}/v1"

    def close(self) -> None:
        del self._server  # xllamacpp stops a server only when the last reference goes.


def _parameters(path: Path, context_tokens: int, small: bool) -> Any:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(path)
    parameters.n_parallel = PARALLEL_REQUESTS
    parameters.n_ctx = context_tokens * PARALLEL_REQUESTS
    parameters.cache_ram_mib = 256
    parameters.verbosity = -1
    parameters.warmup = False
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and 0 < int(threads) <= 512:
        parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = int(threads)
    if small:
        parameters.fit_params = False  # A trial load, to see how much fits on a graphics card.
        # Halves the memory for the context, which for the 1.7B model would be twice its weights.
        parameters.cache_type_k = parameters.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_Q8_0
    template = _chat_template(path)
    if "<|im_start|>" in template and "tools" not in template:
        parameters.chat_template = files(__package__).joinpath("chatml.jinja").read_text()
    return parameters


def _close_off(parameters: Any, key: str) -> None:
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = 0
    parameters.api_keys = [key]
    parameters.ui = False
    parameters.endpoint_slots = False
    parameters.cors_origins = ""
    parameters.cors_credentials = False


def _read_ahead(path: Path) -> None:
    # xllamacpp holds the GIL while it loads, which stops the event loop. Wait for the disk without it.
    buffer = bytearray(16 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def _chat_template(path: Path) -> str:
    # gguf's reader parses the whole vocabulary to reach this one string, which takes seconds.
    name = b"tokenizer.chat_template"
    entry = struct.pack("<Q", len(name)) + name + struct.pack("<I", 8)  # Type 8 is a string.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        position = data.find(entry, 0, 64 << 20)
        if position < 0:
            return ""
        data.seek(position + len(entry))
        return data.read(int.from_bytes(data.read(8), "little")).decode(errors="replace")
