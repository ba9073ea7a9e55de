"""`run`, in a fresh sandbox and in a session."""

import os
import pickle
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import bellglass
from support import CANARY, REFUSE_NAMESPACES, output_of, python, require, wait_until


def sh(script):
    return ["sh", "-c", script]


def test_output_and_status_are_captured(runner):
    result = runner.run(sh("echo out; echo err >&2; exit 3"))
    assert (result.returncode, result.reason, result.stdout, result.stderr) == (3, "exited", b"out\n", b"err\n")
    assert (result.hint, result.warnings, result.denied_hosts) == (None, [], [])
    assert result.report["layers"]["isolation"] == "namespaces"


def test_a_key_is_hidden(runner):
    read_key = sh("cat ~/.ssh/key")
    assert subprocess.check_output(read_key, text=True) == CANARY
    result = runner.run(read_key, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "No such file" in result.stderr


@pytest.mark.parametrize(
    ("profile", "writes", "connects"), [("restricted", 0, 0), ("workspace", 1, 0), ("network", 1, 1)]
)
def test_profiles(project, profile, writes, connects):
    sandbox = bellglass.Sandbox(profile=profile)
    sandbox.run(["touch", "made"])
    assert (project / "made").exists() == writes
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = sandbox.run(["bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"])
    assert (result.returncode == 0) == connects, result


def test_refused_hosts_are_listed():
    sandbox = bellglass.Sandbox(allow_hosts=[])
    fetch = ["python3", "-c", "import urllib.request; urllib.request.urlopen('http://a.test:8080/')"]
    result = sandbox.run(fetch)
    assert b"403" in result.stderr
    assert result.denied_hosts == result.report["denied_hosts"] == ["a.test:8080"]
    with sandbox.spawn(fetch, stderr=bellglass.DEVNULL) as process:
        assert process.denied_hosts == []
    assert process.denied_hosts == ["a.test:8080"]


def test_input_is_empty_unless_given():
    process = python("print(bellglass.Sandbox().run(['cat']).stdout)", stdin=subprocess.PIPE)
    assert process.communicate("for the caller")[0] == "b''\n"


def test_large_input_and_output_together(runner):
    data = os.urandom(8 << 20)
    result = runner.run(["tee", "/dev/stderr"], input=data)
    assert result.returncode == 0
    assert result.stdout == data and result.stderr == data


def test_a_command_need_not_read_its_input(runner):
    assert runner.run(sh("exec <&-; echo done"), input=bytes(4 << 20)).stdout == b"done\n"


def test_text_replaces_what_is_not_utf8(runner):
    assert runner.run(["cat"], input=b"caf\xc3\xa9 \xff\r\n", text=True).stdout == "café \ufffd\r\n"
    assert runner.run(["cat"], input="café").stdout == "café".encode()


def test_streams_can_be_merged_dropped_or_sent_to_a_file(runner, home):
    script = sh("echo 1; echo 2 >&2; echo 3")
    merged = runner.run(script, stderr=bellglass.STDOUT)
    assert (merged.stdout, merged.stderr) == (b"1\n2\n3\n", None)
    with open(home / "log", "wb") as log:
        elsewhere = runner.run(script, stdout=log, stderr=bellglass.DEVNULL)
    assert (elsewhere.stdout, elsewhere.stderr, (home / "log").read_text()) == (None, None, "1\n3\n")


def test_arguments_arrive_untouched(runner):
    result = runner.run(("printf", "%s|", "$HOME *", b"\xff", os.fsdecode(b"\xfe"), Path("a b"), ""))
    assert result.stdout == b"$HOME *|\xff|\xfe|a b||"


def test_cwd_moves_the_start_but_not_what_is_writable(runner, home):
    result = runner.run(sh("pwd; touch made"), cwd=home, text=True)
    assert result.stdout == f"{home}\n"
    assert "Read-only" in result.stderr


def test_env_adds_and_removes(monkeypatch):
    monkeypatch.setenv("KEPT", "host")
    monkeypatch.setenv("DROPPED", "host")
    monkeypatch.setenv("SOME_API_KEY", CANARY)
    sandbox = bellglass.Sandbox(env={"SET": "sandbox"})
    script = sh("echo $KEPT,$DROPPED,$SOME_API_KEY,$SET,$ADDED_TOKEN")
    assert sandbox.run(script, env={"ADDED_TOKEN": "call", "DROPPED": None}).stdout == b"host,,,sandbox,call\n"
    assert sandbox.run(script).stdout == b"host,host,,sandbox,\n"


def test_a_timeout_is_a_result_with_the_output_so_far(runner, sleeper):
    def attempt():
        result = runner.run(sh(f"echo early; setsid {sleeper.command}"), timeout=0.5)
        assert (result.returncode, result.reason) == (124, "timeout")
        return result.stdout

    assert wait_until(attempt) == b"early\n"
    sleeper.wait_for_end()


@pytest.mark.parametrize("timeout", [0, -1])
def test_a_timeout_that_has_run_out_is_not_unlimited(sandbox, sleeper, timeout):
    assert sandbox.run(sleeper.args, timeout=timeout).reason == "timeout"


def test_a_huge_timeout_is_no_limit(sandbox):
    assert [sandbox.run("true", timeout=limit).returncode for limit in (10**400, float("inf"))] == [0, 0]


def test_the_timeout_setting_applies(sleeper):
    assert bellglass.Sandbox(timeout="0.1").run(sleeper.args).returncode == 124


def test_a_background_writer_does_not_hold_up_the_result(runner):
    result = runner.run(sh("yes >&2 & echo done"))
    assert (result.returncode, result.stdout) == (0, b"done\n")


def test_a_missing_command_is_127(runner):
    result = runner.run(["no-such-program"])
    assert (result.returncode, result.reason) == (127, "not_started")
    assert "no-such-program" in result.hint


def test_a_signal_gives_128_plus_its_number(runner):
    result = runner.run(sh("kill -TERM $$"))
    assert (result.returncode, result.reason, result.report["signal"]) == (143, "signaled", 15)


def test_signals_that_python_ignores_are_not_ignored_inside(runner):
    assert [runner.run(sh(f"kill -{name} $$")).returncode for name in ("PIPE", "XFSZ")] == [141, 153]


def test_a_failure_under_a_limit_has_a_hint(runner):
    result = runner.run(["python3", "-c", "bytearray(1 << 30)"])
    assert b"MemoryError" in result.stderr
    assert "memory_mb" in result.hint.replace("-", "_")


def test_check_raises_an_error_that_subprocess_users_catch(runner):
    with pytest.raises(subprocess.CalledProcessError, match="status 3") as caught:
        runner.run(sh("echo why; exit 3"), check=True)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, bellglass.Error)
    assert (error.returncode, error.stdout, error.result.reason) == (3, b"why\n", "exited")


def test_other_threads_run_during_a_command(runner, project):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(runner.run, sh("touch started; until [ -e go ]; do sleep 0.01; done"))
        wait_until((project / "started").exists)
        (project / "go").touch()
        assert waiting.result().returncode == 0


def test_threads_share_a_runner(runner):
    with ThreadPoolExecutor(8) as pool:
        outputs = pool.map(lambda number: runner.run(["cat"], input=str(number), text=True).stdout, range(64))
        assert list(outputs) == [str(number) for number in range(64)]


def test_an_ordinary_user_is_confined_too(home, project):
    require(os.getuid() == 0, "root, to become another user")
    for path in (home, project, home / ".ssh", home / ".ssh/key"):
        os.chown(path, 65534, 65534)
    process = python("""
        os.setgroups([]); os.setgid(65534); os.setuid(65534)
        print(open(os.path.expanduser("~/.ssh/key"), "rb").read().decode())
        print(bellglass.Sandbox().run(["sh", "-c", "id -u; touch made; cat ~/.ssh/key"]).stdout)
    """)
    assert output_of(process) == f"{CANARY}\nb'65534\\n'\n"
    assert (project / "made").stat().st_uid == 65534


def test_a_host_without_namespaces_is_unavailable_and_runs_nothing(project):
    process = python(f"""
        exec({REFUSE_NAMESPACES!r})
        print(bellglass.doctor()["ok"])
        try:
            bellglass.Sandbox().run(["touch", "made"])
        except bellglass.Unavailable as error:
            print(error)
    """)
    ok, message = output_of(process).split("\n", 1)
    assert ok == "False"
    assert "namespace" in message
    assert not (project / "made").exists()
