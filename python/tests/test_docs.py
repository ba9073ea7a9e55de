"""The examples, and the code and settings in the two guides, do what they say."""

import os
import re
import socket
import subprocess
import sys

import pytest

from support import CANARY, REPOSITORY


def blocks(page, language):
    found = re.findall(
        rf"^```{language}\n(.*?)^```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL | re.MULTILINE
    )
    assert found
    return found


def example(name, *args):
    return subprocess.check_output([sys.executable, REPOSITORY / "examples" / name, *args], text=True)


def test_the_python_guide_runs(project):
    (project / "Makefile").write_text("test:\n\t@echo passed\n")
    output = subprocess.check_output([sys.executable, "-c", "\n".join(blocks("python.md", "python"))], text=True)
    assert output.startswith("passed")


def test_the_agent_tool_example():
    output = example("agent_tool.py", "echo hello; cat ~/.ssh/key")
    assert output.startswith("hello\n") and "[exited, status 1]" in output and CANARY not in output


def test_the_parallel_example():
    answer, refused, slow = example("parallel.py").splitlines()
    assert answer.endswith("exited 0 42") and "Read-only" in refused and "timeout 124" in slow


@pytest.mark.parametrize(
    ("index", "folder", "writes"), [(0, "Downloads/suspect", False), (1, "clients/acme", True), (2, "job-sheets", True)]
)
def test_the_hermes_guides_set_ups(hermes, home, monkeypatch, index, folder, writes):
    import yaml

    config = yaml.safe_load(blocks("hermes.md", "yaml")[index])
    assert config["terminal"] == {"backend": "bellglass", "cwd": f"~/{folder}"}
    for name in (folder, "clients/other", "job-sheets/originals"):
        (home / name).mkdir(parents=True, exist_ok=True)
    (home / folder / "input").write_text("readable")
    (home / "clients/other/contract").write_text(CANARY)
    monkeypatch.setenv("TERMINAL_CWD", config["terminal"]["cwd"])
    settings = config["plugins"]["entries"]["bellglass"]["settings"]
    if "publish" in settings:
        settings["publish"] = [f"{free_port()}:{port}" for port in settings["publish"]]
    hermes.configure(**settings)

    assert hermes.output("cat input; cat ~/clients/other/contract 2>/dev/null; touch made 2>/dev/null; :") == "readable"
    assert hermes.provider.probe() == ("ready", "")
    assert (home / folder / "made").exists() == writes
    assert hermes.output("readlink /proc/self/ns/net") != os.readlink("/proc/self/ns/net")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
