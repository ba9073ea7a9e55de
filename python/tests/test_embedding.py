"""Async, bounded output, terminals, descriptors and traces."""

import asyncio
import os
import select
import subprocess
import sys

import pytest

import bellglass
from bellglass import PIPE
from support import TIMEOUT, require


def test_max_output_keeps_the_head_and_the_tail(runner):
    whole = runner.run(["seq", "200000"])
    assert not whole.truncated and not runner.run(["seq", "200000"], max_output=len(whole.stdout)).truncated
    for result in (
        runner.run(["seq", "200000"], max_output=1001),
        asyncio.run(runner.run_async(["seq", "200000"], max_output=1001)),
    ):
        assert (result.stdout, result.truncated) == (whole.stdout[:501] + whole.stdout[-500:], True)
        assert f"{len(whole.stdout) - 1001} bytes" in result.warnings[0]
    assert runner.run(["yes"], max_output=0, timeout=0.2).stdout == b""


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([terminal], [], [], TIMEOUT)[0], seen
        chunk = terminal.read(4096)
        assert chunk, seen
        seen += chunk


@pytest.mark.parametrize("isolation", ["namespaces", "landlock"])
@pytest.mark.parametrize("in_session", [False, True])
def test_a_terminal_has_job_control_and_a_size(isolation, in_session, sleeper):
    sandbox = bellglass.Sandbox(isolation=isolation)
    with (sandbox.session() if in_session else sandbox).spawn(["bash", "--norc"], pty=True) as shell:
        shell.resize(33, 111)
        shell.pty.write(b"stty size; " + sleeper.command.encode() + b"\n")
        read_until(shell.pty, b"33 111")
        sleeper.wait_for_start()
        shell.pty.write(b"\x1a")
        read_until(shell.pty, b"Stopped")
        shell.pty.write(b"fg\n")
        read_until(shell.pty, b"\r" + sleeper.command.encode())
        while sleeper.is_running():
            shell.pty.write(b"\x03")
            select.select([], [], [], 0.05)
        shell.pty.write(b"exit 7\n")
        assert b"exit" in shell.pty.read() and shell.wait() == 7


def test_communicate_reads_the_terminal(runner):
    assert runner.spawn(["sh", "-c", "test -t 0 && seq 50000"], pty=True).communicate()[0].endswith(b"\r\n50000\r\n")


def test_an_async_process_in_an_async_session(sandbox, sleeper):
    async def main():
        async with sandbox.session() as session:
            process = await session.spawn_async(["cat"], stdin=PIPE, stdout=PIPE)
            process.stdin.write(b"one\n")
            assert await process.stdout.readline() == b"one\n"
            assert await process.communicate(b"x" * 300_000) == (b"x" * 300_000, None)
            assert (process.returncode, process.reason) == (0, "exited")

            process = await session.spawn_async(sleeper.args)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(process.wait(), 0.05)
            process.kill()
            assert await process.wait() == 137 and isinstance(process, bellglass.AsyncProcess)
        assert not session.alive
        await sandbox.spawn_async(sleeper.args)
        sleeper.wait_for_start()

    asyncio.run(main())
    assert not sleeper.is_running()


def test_pass_fds(runner):
    reader, writer = os.pipe()
    assert runner.run(["bash", "-c", f"echo no >&{writer}"]).returncode
    runner.run(["bash", "-c", f"echo yes >&{writer}"], pass_fds=[writer], check=True)
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == "yes\n"
    with pytest.raises(bellglass.SettingsError, match="pass_fds"):
        runner.run(["true"], pass_fds=[writer])


def test_denied_paths(home):
    result = bellglass.Sandbox(trace=True).run(["cat", home / ".ssh/key"])
    assert result.denied_paths == [{"path": str(home / ".ssh/key"), "access": "read", "allow": None}]


def test_mistakes_are_answered_with_the_right_spelling(sandbox):
    with pytest.raises(bellglass.SettingsError, match='did you mean "timeout"'):
        sandbox.run(["true"], timout=1)
    with pytest.raises(bellglass.SettingsError, match="restricted`"):
        bellglass.Sandbox(profile="readonly")
    assert '["ls", "-la"]' in sandbox.run("ls -la").hint


def test_the_types_catch_mistakes(project):
    require(subprocess.run([sys.executable, "-m", "mypy", "-V"], capture_output=True).returncode == 0, "mypy")
    lines = [
        "import bellglass",
        "sandbox = bellglass.Sandbox()",
        "runners: list[bellglass.Runner] = [sandbox, sandbox.session()]",
        "text: bellglass.Result[str] = runners[0].run(['a'], text=True)",
        "bare: bellglass.Result = text",
        "wrong: str = sandbox.run(['a']).stdout",
        "sandbox.run(['a'], timout=1)",
    ]
    (project / "user.py").write_text("\n".join(lines))
    output = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "user.py"], capture_output=True, text=True
    ).stdout
    assert {line.split(":")[1] for line in output.splitlines() if ": error:" in line} == {"6", "7"}, output
