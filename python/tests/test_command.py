"""The `bellglass` command that the wheel installs."""

import os
import signal
import subprocess

import pytest

import bellglass
from support import COMMAND, TIMEOUT, command


def test_it_runs_a_command_and_gives_its_status():
    result = command("run", "--", "sh", "-c", 'cat; printf %s "$0"; [ -e ~/.ssh/key ] || exit 7', b"\xff", input=b"in")
    assert (result.returncode, result.stdout, result.stderr) == (7, b"in\xff", b"")


def test_misuse_is_125():
    result = command("run", "--profile", "wrong", "true")
    assert result.returncode == 125
    assert result.stderr.startswith(b"bellglass:")


def test_the_engine_has_the_packages_version():
    assert command("--version", text=True).stdout.split() == ["bellglass", bellglass.__version__]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_reach_the_command(number):
    script = "trap 'exit 9' INT TERM; echo ready; while :; do sleep 0.01; done"
    process = subprocess.Popen(
        [COMMAND, "run", "sh", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.stdout.readline() == b"ready\n"
    process.send_signal(number)
    assert b"KeyboardInterrupt" not in process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 9


@pytest.mark.parametrize("front_end", [["run"], ["bwrap", "--ro-bind", "/", "/"]])
def test_signals_that_python_ignores_are_not_ignored_inside(front_end):
    assert [command(*front_end, "sh", "-c", f"kill -{name} $$").returncode for name in ("PIPE", "XFSZ")] == [141, 153]


def test_the_interpreter_leaves_no_trace_in_the_environment():
    result = command("run", "env", env={name: os.environ[name] for name in ("HOME", "PATH")})
    assert b"HOME=" in result.stdout and b"LC_CTYPE" not in result.stdout


def test_a_named_session_outlives_the_interpreter(home, monkeypatch):
    (home / "run").mkdir(mode=0o700)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "run"))
    command("session", "start", "kept", check=True)
    try:
        command("session", "exec", "kept", "--", "sh", "-c", "echo note >/tmp/note", check=True)
        assert command("session", "exec", "kept", "--", "cat", "/tmp/note").stdout == b"note\n"
    finally:
        command("session", "stop", "kept", check=True)
