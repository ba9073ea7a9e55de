"""Uses the Python module and the Hermes plugin's settings as of version 0.1.0."""

import asyncio
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import bellglass

PLUGIN = Path(__file__).resolve().parents[2] / "python/hermes_plugin"
NONE = type(None)
NUMBER = (int, float)

# Every keyword but `reveal`, `prewarm` and `publish`, which are tried apart.
SETTINGS = {
    "profile": "workspace",
    "preset": "build",
    "workdir": "~/project",
    "binds": [{"src": "~/data", "dest": "/released", "readonly": True}],
    "home_allow": [".vimrc"],
    "home_default_deny": "all",
    "hide": ["project/secret"],
    "hide_patterns": ["*.pem"],
    "protect": ["kept"],
    "protect_git": False,
    "caches": "read-only",
    "scratch": "~/scratch",
    "root": "host",
    "devices": ["/dev/null"],
    "env": {"GREETING": "hello"},
    "env_passthrough": ["RELEASED_TOKEN"],
    "clear_env": True,
    "memory_mb": "2G",
    "cpu_seconds": 120,
    "max_procs": "300",
    "total_memory_mb": 512,
    "cpus": 1.5,
    "tmp_mb": 64,
    "timeout": "10m",
    "seccomp": False,
    "nested_userns": False,
    "landlock": "off",
    "isolation": "auto",
    "allow_hosts": ["localhost:4001"],
    "relays": ["4002=localhost:4003"],
}


@pytest.fixture(autouse=True)
def home(monkeypatch):
    # Not in /tmp, which a sandbox replaces.
    home = Path(tempfile.mkdtemp(prefix="released-", dir="/var/tmp")).resolve()
    for name in ("project", "data", "scratch", "run", "state", ".ssh", ".hermes"):
        (home / name).mkdir(mode=0o700)
    for name in ("secret", "a.pem", "kept", "../data/file", "../.vimrc"):
        (home / "project" / name).write_text("text\n")
    for name in list(os.environ):
        if name.startswith(("XDG_", "HERMES_", "TERMINAL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "run"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.setenv("RELEASED_TOKEN", "token")
    monkeypatch.setenv("RELEASED_PLAIN", "plain")
    monkeypatch.chdir(home / "project")
    yield home
    shutil.rmtree(home)


@pytest.fixture(params=["sandbox", "session"])
def runner(request, home):
    sandbox = bellglass.Sandbox()
    if request.param == "sandbox":
        yield sandbox
    else:
        with sandbox.session() as session:
            yield session


@pytest.fixture(params=["run", "run_async"])
def run(request, runner):
    if request.param == "run":
        return runner.run
    return lambda *args, **options: asyncio.run(runner.run_async(*args, **options))


def assert_fields(table, **types):
    for name, kind in types.items():
        assert isinstance(table[name], kind), name


def assert_ending(ended, returncode, reason):
    assert (ended.returncode, ended.reason) == (returncode, reason)
    assert isinstance(ended.hint, (str, NONE))
    assert isinstance(ended.warnings, list)
    assert ended.denied_hosts == []
    report = ended.report
    assert (report["exit_code"], report["reason"]) == (returncode, reason)
    assert_fields(report, signal=(int, NONE), hint=(str, NONE), max_rss_kb=int)
    assert_fields(report, wall_ms=NUMBER, cpu_ms=NUMBER)
    assert_fields(report, denied_hosts=list, warnings=list)
    assert_fields(report["layers"], isolation=str, seccomp=bool, landlock_abi=int)
    assert_fields(report["layers"], tree_limits=str, not_enforced=list)


def test_names():
    names = {"Sandbox", "Session", "Process", "Result", "Settings", "doctor"}
    names |= {"Error", "SettingsError", "Unavailable", "CommandError"}
    names |= {"PIPE", "DEVNULL", "STDOUT", "__version__"}
    assert names <= set(bellglass.__all__)
    for name in ("PIPE", "DEVNULL", "STDOUT"):
        assert getattr(bellglass, name) == getattr(subprocess, name)
    for error in (bellglass.SettingsError, bellglass.Unavailable, bellglass.CommandError):
        assert issubclass(error, bellglass.Error)
    assert issubclass(bellglass.Error, Exception)
    assert issubclass(bellglass.SettingsError, ValueError)
    assert issubclass(bellglass.CommandError, subprocess.CalledProcessError)
    assert Path(bellglass.__file__).with_name("py.typed").exists()


def test_the_command():
    script = Path(sys.executable).with_name("bellglass")
    for command in ([script], [sys.executable, "-m", "bellglass"]):
        words = subprocess.check_output([*command, "--version"], text=True).split()
        assert words[:2] == ["bellglass", bellglass.__version__]


def test_every_setting(home):
    keys = {*SETTINGS, "reveal", "prewarm", "publish"}
    assert keys <= set(bellglass.Settings.__annotations__)
    assert bellglass.Sandbox(**dict.fromkeys(keys)).explain()["profile"] == "network"

    (home / ".hermes/skills").mkdir()
    settings = bellglass.Settings(**SETTINGS, reveal=["~/.hermes/skills"], prewarm=0)
    sandbox = bellglass.Sandbox(**settings)
    for access, paths in {
        "hidden": ["secret", "a.pem", "~/data/file", "~/.ssh"],
        "read-only": ["kept", "~/.vimrc", "/released/file", "~/.hermes/skills"],
        "writable": [Path("new"), "~/scratch"],
    }.items():
        rows = sandbox.explain(*paths)["paths"]
        assert [row["access"] for row in rows] == [access] * len(paths)
        assert_fields(rows[0], path=str, rule=str)
    result = sandbox.run(["sh", "-c", "echo $GREETING $RELEASED_TOKEN $RELEASED_PLAIN"])
    assert result.stdout == b"hello token\n"
    layers = result.report["layers"]
    assert (layers["seccomp"], layers["landlock_abi"]) == (False, 0)

    policy = bellglass.Sandbox(**SETTINGS, publish=[4004]).explain()
    assert (policy["profile"], policy["workdir"]) == ("workspace", str(home / "project"))
    assert all(str(port) in policy["network"] for port in range(4001, 4005))
    assert_fields(policy, paths=list, env_removed=list, not_enforced=list, warnings=list)
    limits = {"memory_mb": 2048, "cpu_seconds": 120, "max_procs": 300, "cpus": 1.5}
    limits |= {"total_memory_mb": 512, "tmp_mb": 64, "timeout": 600}
    assert limits.items() <= policy["limits"].items()

    assert bellglass.Sandbox(prewarm=1).run(["true"]).returncode == 0
    for bad in ({"no_such_key": 1}, {"memory_mb": "plenty"}):
        with pytest.raises(bellglass.SettingsError, match=next(iter(bad))):
            bellglass.Sandbox(**bad)


def test_run(run, home):
    args = ["sh", "-c", "cat - file; echo $A$RELEASED_PLAIN >&2"]
    env = {"A": "a", "RELEASED_PLAIN": None}
    result = run(args=args, input="in ", cwd=home / "data", env=env, text=True, check=True)
    assert isinstance(result, bellglass.Result)
    assert (result.args, result.stdout, result.stderr) == (args, "in text\n", "a\n")
    assert_ending(result, 0, "exited")
    result.check_returncode()

    noisy = ["sh", "-c", "cat >&2"]
    result = run(noisy, input=b"x", stdout=bellglass.PIPE, stderr=bellglass.STDOUT)
    assert (result.stdout, result.stderr) == (b"x", None)
    result = run(noisy, input=b"x", stdout=None, stderr=bellglass.DEVNULL)
    assert (result.stdout, result.stderr) == (None, None)
    with open("log", "wb") as log:
        run(["echo", "logged"], stdout=log)
    assert Path("log").read_text() == "logged\n"

    assert_ending(run(["sleep", "600"], timeout=0.05), 124, "timeout")
    assert_ending(run(["no-such-program"]), 127, "not_started")


def test_command_error(run):
    args = ["sh", "-c", "echo out; echo err >&2; exit 3"]
    with pytest.raises(bellglass.CommandError) as caught:
        run(args, check=True)
    error = caught.value
    assert (error.cmd, error.returncode) == (args, 3)
    assert (error.stdout, error.stderr) == (b"out\n", b"err\n")
    with pytest.raises(bellglass.CommandError):
        error.result.check_returncode()


def test_spawn(runner, home):
    args = ["sh", "-c", "cat - file; echo $A >&2"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), bellglass.PIPE)
    options = {"cwd": home / "data", "env": {"A": "a"}, "text": True, "timeout": 600}
    with runner.spawn(args=args, **pipes, **options) as process:
        assert isinstance(process, bellglass.Process)
        assert process.args == args
        assert process.stdin.writable()
        assert process.stdout.readable() and process.stderr.readable()
        assert (process.poll(), process.returncode, process.report) == (None, None, None)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(timeout=0.01)
        assert process.communicate(input="in ", timeout=600) == ("in text\n", "a\n")
    assert_ending(process, 0, "exited")
    assert process.hint_from(output=b"") is None


def test_signals(runner):
    for end, returncode in [
        (lambda process: process.send_signal(number=signal.SIGUSR1), 128 + signal.SIGUSR1),
        (bellglass.Process.terminate, 143),
        (bellglass.Process.kill, 137),
    ]:
        process = runner.spawn(["sleep", "600"], stdin=bellglass.DEVNULL)
        end(process)
        assert process.wait() == returncode
        assert_ending(process, returncode, "signaled")


def test_session():
    session = bellglass.Sandbox().session()
    assert isinstance(session, bellglass.Session)
    session.run(["touch", "/tmp/note"], check=True)
    session.run(["cat", "/tmp/note"], check=True)
    assert session.alive is True
    session.close()
    assert session.alive is False
    with pytest.raises(bellglass.Error):
        session.run(["true"])


def test_doctor():
    diagnosis = bellglass.doctor(profile="workspace")
    assert diagnosis["ok"] is True
    assert diagnosis["checks"]
    for check in diagnosis["checks"]:
        assert_fields(check, name=str, status=str, detail=str, fix=(str, NONE))


# Loads the plugin as Hermes does, and prints the health checks that each table of
# settings fails. Hermes 0.19.0 lacks the two modules that get stand-ins.
HERMES = """
import importlib, json, os, sys
from unittest.mock import MagicMock

for name, members in {
    "agent.terminal_env_provider": {"TerminalEnvironmentProvider": object},
    "tools.terminal_scope": {"terminal_env": os.environ.get},
}.items():
    try:
        importlib.import_module(name)
    except ImportError:
        sys.modules[name] = MagicMock(**members)

sys.path.append(sys.argv[1])
import hermes_plugin

failures = []
for settings in json.loads(sys.argv[2]):
    context = MagicMock(get_config=settings.get)
    hermes_plugin.register(context)
    provider = context.register_terminal_environment_provider.call_args.args[0]
    assert provider.name == "bellglass"
    failures.append([row for row in provider.doctor_checks() if not row[0]])
print(json.dumps(failures))
"""


def test_hermes_settings():
    if not importlib.util.find_spec("hermes_cli"):
        required = os.environ.get("BELLGLASS_TEST_ALL") == "1"
        (pytest.fail if required else pytest.skip)("needs hermes-agent")
    settings = {**SETTINGS, "persistent": True, "prewarm": 0, "publish": []}

    manifest = importlib.import_module("yaml").safe_load((PLUGIN / "plugin.yaml").read_text())
    assert manifest["name"] == "bellglass"
    assert set(settings) <= set(manifest["config_schema"])

    # A value that fits no key fails the check only if the plugin reads that key.
    tables = [settings, *({key: [[[None]]]} for key in settings)]
    command = [sys.executable, "-B", "-c", HERMES, PLUGIN.parent, json.dumps(tables)]
    good, *bad = json.loads(subprocess.check_output(command).splitlines()[-1])
    assert good == []
    assert [key for index, key in enumerate(settings) if not bad[index]] == []
