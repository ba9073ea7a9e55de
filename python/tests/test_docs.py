"""The Python examples, the Python in the manual and all of the Hermes guide do what they say."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support import CANARY, REPOSITORY


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text(), re.DOTALL | re.MULTILINE)
    assert found
    return found


def example(name, *args):
    return subprocess.check_output([sys.executable, REPOSITORY / "examples" / name, *args], text=True)


@pytest.mark.parametrize(("page", "start"), [("docs/python.md", "passed"), ("README.md", "0 b'passed\\n' None\n")])
def test_a_pages_python_runs(project, page, start):
    (project / "Makefile").write_text("test:\n\t@echo passed\n")
    output = subprocess.check_output([sys.executable, "-c", "\n".join(blocks(page, "python"))], text=True)
    assert output.startswith(start)


def test_the_agent_tool_example():
    output = example("agent_tool.py", "echo hello; cat ~/.ssh/key")
    assert output.startswith("hello\n") and "[exited, status 1]" in output and CANARY not in output


def test_the_parallel_example():
    answer, refused, slow = example("parallel.py").splitlines()
    assert answer.endswith("exited 0 42") and "Read-only" in refused and "timeout 124" in slow


def test_the_hermes_guides_commands(hermes, home):
    import yaml

    install, *commands = "".join(blocks("docs/hermes.md", "sh")).splitlines()
    assert install == "pip install .", "scripts/check-packages covers that one"
    environment = {"HOME": str(home), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    # Without a network, in which Hermes might look for updates.
    offline = [sys.executable, "-m", "bellglass", "bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    script = ["sh", "-ec", "\n".join(commands)]
    subprocess.run([*offline, *script], cwd=REPOSITORY, env=environment, stdin=subprocess.DEVNULL, check=True)

    config = yaml.safe_load((home / ".hermes/config.yaml").read_text())
    assert (config["terminal"]["backend"], config["plugins"]["enabled"]) == ("bellglass", ["bellglass"])
    hermes.configure(**config["plugins"]["entries"]["bellglass"]["settings"])
    (home / "Documents").mkdir()
    (home / "Documents/letter").write_text(CANARY)
    assert hermes.output("cat ~/Documents/letter 2>/dev/null; ulimit -v") == str(2 << 20)


@pytest.mark.parametrize(
    ("index", "folder", "writes"), [(0, "Downloads/suspect", False), (1, "clients/acme", True), (2, "job-sheets", True)]
)
def test_the_hermes_guides_set_ups(hermes, home, monkeypatch, index, folder, writes):
    import yaml

    config = yaml.safe_load(blocks("docs/hermes.md", "yaml")[index])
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
