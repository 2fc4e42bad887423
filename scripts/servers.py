"""A real PostgreSQL and a real Temporal dev server, on free loopback ports, for tests, benchmarks and chaos.

Run as a script, it installs whichever of the two this machine lacks, and a browser, if it can.
"""

import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

INSTALLED = Path(__file__).resolve().parents[1] / ".servers"
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0

_START_SECONDS = 90
_ASK_NOTHING = {"DEBIAN_FRONTEND": "noninteractive"}
# Roles that a test creates need their password.
_WHO_MAY_CONNECT = "host all roundtable 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"


class NotInstalledError(Exception):
    pass


class Server:
    """Use it with `with`. Its data outlives a `restart`, and goes at the end."""

    program: str
    package: str
    advice: str

    def __init__(self) -> None:
        if not (found := self.find()):
            raise NotInstalledError(f"This needs {self.program}. {self.advice}")
        self.path, self.port = found, free_port()
        self._process: subprocess.Popen[bytes] | None = None

    @classmethod
    def find(cls) -> Path | None:
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        folders = os.pathsep.join([os.environ.get("PATH", ""), *map(str, debian), str(INSTALLED / cls.package / "bin")])
        found = shutil.which(cls.program, path=folders)
        return Path(found).resolve() if found else None

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix=f"roundtable-{self.program}-"))
        try:
            self._set_up()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("ab") as file:
            self._process = subprocess.Popen(self._command(), stdout=file, stderr=file, **self._as_its_user())
        give_up = time.monotonic() + _START_SECONDS
        while subprocess.run(self._probe(), capture_output=True).returncode:
            if self._process.poll() is not None or time.monotonic() > give_up:
                raise RuntimeError(f"{self.program} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)

    def stop(self) -> None:
        """Without a goodbye, as in a crash."""
        if self._process:
            self._process.send_signal(self._crash_signal())
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def _as_its_user(self) -> dict[str, Any]:
        return {"cwd": self.folder, "start_new_session": True}

    def _crash_signal(self) -> int:
        return signal.SIGKILL

    def _set_up(self) -> None:
        pass

    def _command(self) -> list[Any]:
        raise NotImplementedError

    def _probe(self) -> list[Any]:
        raise NotImplementedError


class Postgres(Server):
    program, package = "postgres", "postgresql"
    advice = "Install your system's postgresql package, or install micromamba and run scripts/test again."

    def __init__(self, *settings: str) -> None:
        super().__init__()
        self._settings = ["max_connections=300", *settings]

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://roundtable@127.0.0.1:{self.port}/{database}"

    def _as_its_user(self) -> dict[str, Any]:
        # It will not run as root.
        return super()._as_its_user() | ({"user": "nobody", "extra_groups": []} if IS_ROOT else {})

    def _crash_signal(self) -> int:
        return signal.SIGQUIT

    def _set_up(self) -> None:
        if IS_ROOT:
            shutil.chown(self.folder, "nobody")
            self._bring_within_reach()
        options = ["--username=roundtable", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        command = [self.path.with_name("initdb"), *options, self.folder / "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as_its_user())
        (self.folder / "data" / "pg_hba.conf").write_text(_WHO_MAY_CONNECT)

    def _bring_within_reach(self) -> None:
        """A checkout in root's home is closed to other users, and so is what was installed in it."""
        installed = INSTALLED / self.package
        if self.path.is_relative_to(installed) and not all(
            up.stat().st_mode & stat.S_IXOTH for up in installed.parents
        ):
            copy = shutil.copytree(installed, self.folder / self.package, symlinks=True)
            self.path = copy / self.path.relative_to(installed)

    def _command(self) -> list[Any]:
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [self.path, "-D", self.folder / "data", *where, *(f"--{setting}" for setting in self._settings)]

    def _probe(self) -> list[Any]:
        return [self.path.with_name("pg_isready"), "-h", "127.0.0.1", "-p", str(self.port), "-U", "roundtable"]


class Temporal(Server):
    program, package = "temporal", "temporalio-cli"
    advice = "Install the Temporal CLI, or install micromamba and run scripts/test again."

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def _command(self) -> list[Any]:
        where = ["--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", self.folder / "temporal.db"]
        return [self.path, "server", "start-dev", "--headless", *where]

    def _probe(self) -> list[Any]:
        return [self.path, "operator", "namespace", "describe", "--namespace", "default", "--address", self.address]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def find_chromium() -> str | None:
    """The build without a window is the cheapest to run."""
    return next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None)


def install(package: str, find: Callable[[], object], commands: list[list[str]]) -> None:
    for command in commands:
        if not find() and shutil.which(command[0]):
            print(f"Installing {package} with {command[0]}.", file=sys.stderr)
            with suppress(OSError):
                subprocess.run(command, stdout=subprocess.DEVNULL, env=os.environ | _ASK_NOTHING)


def _with_conda(package: str) -> list[list[str]]:
    where = ["--prefix", str(INSTALLED / package), "--override-channels", "--channel", "conda-forge"]
    return [[tool, "create", "--yes", "--quiet", *where, package] for tool in ("micromamba", "mamba", "conda")]


def _with_apt(package: str) -> list[list[str]]:
    commands = [["apt-get", "update"], ["apt-get", "install", "--yes", "--no-install-recommends", package]]
    return commands if IS_ROOT else []


if __name__ == "__main__":
    install(Postgres.package, Postgres.find, _with_conda(Postgres.package) + _with_apt(Postgres.package))
    install(Temporal.package, Temporal.find, _with_conda(Temporal.package))
    install("Chromium", find_chromium, _with_apt("chromium-headless-shell") + _with_apt("chromium"))
