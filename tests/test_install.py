"""Installed as users install it, outside the checkout, it runs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.openai_server import OpenAIServer
from tests.support.panel import says

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "-qq"]


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder


def wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if (ROOT / ".git").exists():
        return f"git+{ROOT.as_uri()}"
    # This copy is not a clone, so commit it to a repository elsewhere.
    repository = folder / "copy.git"
    subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@test"]
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--message", "Copy"], cwd=ROOT, check=True)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_base_install_runs_and_names_a_missing_extra(venv, source, tmp_path):
    pip = [*PIP, "--python", venv / "bin/python"]
    subprocess.run([*pip, "uninstall", "--yes", "roundtable-orchestrator"], check=True)
    subprocess.run([*pip, "install", "--no-compile", "-c", ROOT / "requirements.lock", source(tmp_path)], check=True)

    def roundtable(*arguments, **variables):
        command = [venv / "bin/roundtable", *arguments, "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout)

    with OpenAIServer(lambda request: says(42)) as server:
        options = ["--table", "solver", "--model", "openai-chat:any", "--force-panel"]
        run = roundtable("run", "Six sevens?", *options, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="made-up")
    assert run["result"]["verdict"] == "42"

    error = roundtable("run", "Hello")["error"]
    assert (error["code"], "'local' extra" in error["message"]) == ("missing_extra", True)
    installed = next(venv.glob("lib/*/site-packages"))
    assert [name for name in ("prompts", "persistence") if (installed / name).exists()] == []
    assert all((installed / package / "py.typed").exists() for package in ("roundtable", "roundtable_store"))
    web_app = ["templates/frame.html", "scripts/frame.js", "styles/frame.css", "styles/icon.svg"]
    assert all((installed / "roundtable/server/pages" / name).exists() for name in web_app)
