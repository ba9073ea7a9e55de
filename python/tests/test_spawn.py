"""`spawn` and its `Process`."""

import os
import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import bellglass
from bellglass import DEVNULL, PIPE, STDOUT
from support import TIMEOUT, output_of, python


def test_a_conversation_over_real_pipes(runner):
    with runner.spawn(["cat"], stdin=PIPE, stdout=PIPE) as process:
        process.stdin.write(b"ping\n")
        process.stdin.flush()
        assert select.select([process.stdout.fileno()], [], [], TIMEOUT)[0]
        assert process.stdout.readline() == b"ping\n"
        assert (process.poll(), process.returncode, process.reason, process.stderr) == (None, None, None, None)
    assert (process.returncode, process.reason, process.hint, process.warnings) == (0, "exited", None, [])


def test_output_ends_with_the_command_before_any_wait(runner):
    process = runner.spawn(["sh", "-c", "echo 1; echo 2 >&2"], stdout=PIPE, stderr=STDOUT, text=True)
    assert list(process.stdout) == ["1\n", "2\n"]
    assert process.wait() == 0


def test_streams_are_inherited_by_default():
    assert output_of(python("bellglass.Sandbox().spawn(['echo', 'hello']).wait()")) == "hello\n"


def test_files_and_descriptors_stay_the_callers(runner, home):
    (home / "in").write_text("data")
    with open(home / "in") as source, open(home / "out", "w") as sink:
        assert runner.spawn(["cat"], stdin=source, stdout=sink.fileno(), stderr=DEVNULL).wait() == 0
        sink.write(" and more")
    assert (home / "out").read_text() == "data and more"


def test_one_sandbox_pipes_into_another(runner):
    first = runner.spawn(["echo", "quiet"], stdout=PIPE)
    second = runner.spawn(["tr", "a-z", "A-Z"], stdin=first.stdout, stdout=PIPE)
    assert second.communicate() == (b"QUIET\n", None)


def test_communicate_moves_large_data(runner):
    data = os.urandom(4 << 20)
    process = runner.spawn(["cat"], stdin=PIPE, stdout=PIPE, stderr=PIPE)
    assert process.communicate(data) == (data, b"")
    assert process.returncode == 0


@pytest.mark.parametrize(("text", "rest"), [(False, b"2\n3"), (True, "2\n3")])
def test_communicate_keeps_what_readline_read_ahead(runner, text, rest):
    process = runner.spawn(["sh", "-c", r"printf '1\n2\n'; cat"], stdin=PIPE, stdout=PIPE, text=text)
    process.stdout.readline()
    assert process.communicate("3") == (rest, None)


def test_waits_that_time_out_leave_the_command_running(runner, sleeper):
    process = runner.spawn(["sh", "-c", f"echo early; exec {sleeper.command}"], stdout=PIPE)
    sleeper.wait_for_start()
    for wait in (process.wait, process.communicate):
        with pytest.raises(subprocess.TimeoutExpired):
            wait(timeout=0.05)
    assert sleeper.is_running()
    process.kill()
    assert process.communicate() == (b"early\n", None)
    assert (process.returncode, process.reason) == (137, "signaled")


def test_a_timeout_holds_while_the_caller_only_reads(runner, sleeper):
    process = runner.spawn(sleeper.args, stdout=PIPE, timeout=0.1)
    assert select.select([process.stdout], [], [], TIMEOUT)[0]
    assert (process.wait(), process.reason) == (124, "timeout")


def test_terminate_lets_the_command_clean_up(runner):
    script = "trap 'echo bye; exit 5' TERM; echo ready; while :; do sleep 0.01; done"
    process = runner.spawn(["sh", "-c", script], stdout=PIPE)
    assert process.stdout.readline() == b"ready\n"
    process.terminate()
    assert (process.communicate()[0], process.returncode) == (b"bye\n", 5)


def test_one_thread_kills_what_another_waits_for(runner, sleeper):
    process = runner.spawn(["sh", "-c", f"setsid {sleeper.command} & wait"])
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(process.wait)
        sleeper.wait_for_start()
        process.kill()
        assert waiting.result() == 137
    sleeper.wait_for_end()


def test_signals_after_the_end_do_nothing(runner):
    process = runner.spawn(["true"])
    assert process.wait() == 0
    process.kill()
    process.send_signal(signal.SIGINT)
    assert process.poll() == 0


def test_hint_from_reads_the_output_that_the_caller_took(runner):
    process = runner.spawn(["python3", "-c", "bytearray(1 << 30)"], stderr=PIPE)
    output = process.stderr.read()
    process.wait()
    assert "memory_mb" in process.hint_from(output).replace("-", "_")


def test_misuse_is_refused(sandbox, sleeper):
    process = sandbox.spawn(sleeper.args)
    with pytest.raises(bellglass.SettingsError, match="input"):
        process.communicate(b"data")
    with pytest.raises(bellglass.SettingsError, match="signal"):
        process.send_signal(1 << 40)
