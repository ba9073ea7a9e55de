"""What the tests share, apart from fixtures."""

import contextlib
import os
import random
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
CANARY = "canary-7f3a91"
TIMEOUT = 60
COMMAND = Path(sys.executable).with_name("bellglass")


def require(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("BELLGLASS_TEST_ALL") == "1" else pytest.skip)(f"needs {what}")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def python(code, *args, **options):
    """Runs code in an interpreter of its own, for tests that fork, take signals or change user."""
    command = [sys.executable, "-c", "import bellglass, os, sys\n" + textwrap.dedent(code), *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def command(*args, **options):
    """Runs the `bellglass` command that the wheel installs."""
    return subprocess.run([COMMAND, *args], capture_output=True, timeout=TIMEOUT, **options)


def sh(runner, script, **options):
    """The output of a script, or of a list of words, that must succeed inside."""
    result = runner.run(["sh", "-c", script] if isinstance(script, str) else script, **options)
    assert result.returncode == 0, result
    return result.stdout.decode(errors="replace")


def output_of(process):
    output = process.communicate(timeout=TIMEOUT)[0]
    assert process.returncode == 0, output
    return output


class Sleeper:
    """A `sleep` command that can be told from all others in the host's process list."""

    def __init__(self):
        self.args = ["sleep", f"600.{random.getrandbits(48)}"]
        self.command = " ".join(self.args)

    def is_running(self):
        wanted = "\0".join([*self.args, ""]).encode()
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (path / "cmdline").read_bytes() == wanted:
                    return True
        return False

    def wait_for_start(self):
        wait_until(self.is_running)

    def wait_for_end(self):
        wait_until(lambda: not self.is_running())


# Code after which the kernel refuses this process new user namespaces, as some hosts do. The limit that it lowers
# belongs to a namespace of its own.
REFUSE_NAMESPACES = """
import ctypes, os, pathlib
uid, gid = os.getuid(), os.getgid()
assert ctypes.CDLL(None).unshare(0x10000000) == 0
for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
    pathlib.Path("/proc/self", name).write_text(text)
pathlib.Path("/proc/sys/user/max_user_namespaces").write_text("0")
"""
