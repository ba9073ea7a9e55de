"""Hermes's own terminal, file and code tools, run through the plugin."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import CANARY, Sleeper, wait_until

ALLOCATE = "python3 -c 'bytearray(1 << 30)'"


def test_status_and_merged_output(agent):
    result = agent.terminal("echo out; echo err >&2; exit 3")
    assert (result["output"], result["exit_code"]) == ("out\nerr", 3)


def test_stdin(agent):
    data = "é\r\n" * 200_000
    assert agent.environment.execute("cat", stdin_data=data) == {"output": data, "returncode": 0}
    assert agent.environment.execute("cat") == {"output": "", "returncode": 0}


def test_directory_and_exports_persist(agent, project):
    agent.output("mkdir 'a b' && cd 'a b' && export COLOUR=green")
    assert agent.output("echo $PWD $COLOUR") == f"{project}/a b green"


def test_concurrent_commands_keep_the_exports(agent):
    agent.output("export COLOUR=green")
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda _: agent.environment.execute("echo $COLOUR")["output"], range(36))
        assert set(results) == {"green\n"}


def test_cd_never_moves_the_writable_root(agent, home):
    (home / "other").mkdir()
    agent.output("cd ../other")
    agent.end_environment()
    result = agent.terminal("pwd; touch made")
    assert result["output"].startswith(f"{home}/other\n") and "Read-only" in result["output"]
    assert not (home / "other/made").exists()


def test_a_lost_directory_falls_back_and_says_so(agent, project):
    agent.output("mkdir gone && cd gone")
    (project / "gone").rmdir()
    (project / "note").write_text("text")
    assert agent.environment.execute("cat note", str(project / "gone"))["output"] == "text"
    where, note = agent.output("pwd").splitlines()
    assert where == str(project) and note.startswith("bellglass:") and "gone" in note
    assert agent.output("pwd") == str(project)


def test_a_timeout_ends_the_command(agent, sleeper):
    result = agent.terminal(f"sh -c 'setsid {sleeper.command}'", timeout=1)
    assert result["exit_code"] == 124 and "bellglass" not in result["output"]
    assert not sleeper.is_running()
    assert agent.output("echo next") == "next"


def test_an_interrupt_ends_the_command(agent, sleeper):
    from tools.interrupt import set_interrupt

    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(threading.get_ident).result()
        running = pool.submit(agent.terminal, sleeper.command)
        sleeper.wait_for_start()
        set_interrupt(True, thread)
        try:
            assert running.result()["exit_code"] == 130
        finally:
            set_interrupt(False, thread)
    assert not sleeper.is_running()


def test_credentials_and_the_hermes_home_are_hidden(agent, home):
    (agent.home / ".env").write_text(f"NOTE={CANARY}")
    for path in (home / ".ssh/key", agent.home / ".env"):
        assert CANARY in path.read_text()
        assert agent.environment.execute(f"cat {path}")["returncode"] == 1
        assert CANARY not in str(agent.execute_code(f"print(open({str(path)!r}).read())"))
    assert "not found" in agent.file_tool("read_file", str(home / ".ssh/key"))["error"]
    assert agent.output("ls -A $HERMES_HOME").split() == ["cache", "sandboxes"]


def test_provider_keys_and_agent_sockets_are_dropped(agent, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", CANARY)
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", CANARY)
    monkeypatch.setenv("PROJECT_TOKEN", "passes")
    (home / ".bashrc").write_text(f"export SSH_AUTH_SOCK={CANARY} FROM_RC=yes")
    variables = agent.environment.execute("env")["output"]
    assert "PROJECT_TOKEN=passes" in variables and "FROM_RC=yes" in variables
    assert CANARY not in variables


def test_the_sudo_password_is_not_handed_in(agent, monkeypatch):
    from tools.environments.base import BaseEnvironment

    monkeypatch.setenv("SUDO_PASSWORD", CANARY)
    command = "false && sudo true; cat"
    assert CANARY in BaseEnvironment._prepare_command(agent.environment, command)[1]
    assert agent.environment.execute(command) == {"output": "", "returncode": 0}


def test_dangerous_commands_still_need_approval(agent, project, monkeypatch):
    from tools.terminal_tool import set_approval_callback

    monkeypatch.setenv("HERMES_INTERACTIVE", "1")
    (project / "work").mkdir()
    try:
        for answer, survives in (("deny", True), ("once", False)):
            set_approval_callback(lambda *_, answer=answer, **__: answer)
            agent.terminal(f"rm -rf {project}/work")
            assert (project / "work").exists() == survives
    finally:
        set_approval_callback(None)


def test_file_tools(agent, project, home):
    path = str(project / "notes.txt")
    assert not agent.file_tool("write_file", path, "one\ntwo\n").get("error")
    assert agent.file_tool("patch", path=path, old_string="two", new_string="three")["success"]
    assert Path(path).read_text() == "one\nthree\n"
    assert "three" in agent.file_tool("read_file", path)["content"]
    assert agent.file_tool("search", "three", path=str(project))["total_count"] == 1
    assert "Read-only" in agent.file_tool("write_file", str(home / "outside.txt"), "text")["error"]
    assert not (home / "outside.txt").exists()


def test_hints_reach_the_model_but_no_file_tool(agent):
    hint = agent.terminal(ALLOCATE)["output"].splitlines()[-1]
    assert hint.startswith("bellglass:") and "memory_mb" in hint.replace("-", "_")
    assert hint in str(agent.execute_code("bytearray(1 << 30)")["output"])
    assert agent.environment.execute(ALLOCATE)["output"].endswith("MemoryError\n")
    assert agent.output("echo MemoryError") == "MemoryError"


def test_execute_code_calls_tools_and_leaves_the_directory(agent, project):
    agent.output("mkdir sub && cd sub && echo 21 >number")
    code = f"from hermes_tools import terminal\nprint(int(terminal('cat {project}/sub/number')['output']) * 2)"
    result = agent.execute_code(code)
    assert (result["status"], result["output"].strip(), result["tool_calls_made"]) == ("success", "42", 1)
    assert agent.environment.cwd == agent.output("pwd") == f"{project}/sub"
    agent.output("cd /")
    assert agent.output("pwd") == "/"


def test_scratch_is_tmpdir_and_outlives_the_environment(agent):
    scratch = agent.home / "cache/scratch"
    assert agent.output("echo $TMPDIR $TMP $TEMP; echo kept >$TMPDIR/note") == f"{scratch} {scratch} {scratch}"
    agent.end_environment()
    assert agent.output("cat $TMPDIR/note") == "kept"
    other = agent.provider.create_environment(cwd="", timeout=60, task_id="../other")
    assert other.execute("ls -A $TMPDIR") == {"output": "", "returncode": 0}
    other.cleanup()


def test_a_pruned_scratch_is_made_again(agent):
    agent.output("true")
    subprocess.run(["rm", "-r", *(agent.home / "cache/scratch").iterdir()], check=True)
    agent.output("echo new >$TMPDIR/note")
    assert [path.read_text() for path in agent.home.glob("cache/scratch/*/note")] == ["new\n"]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_an_environment_sees_only_its_own_state(hermes, project, monkeypatch, elsewhere):
    if elsewhere:
        monkeypatch.setenv("TERMINAL_SANDBOX_DIR", str(project / "states"))
    other = hermes.provider.create_environment(cwd="", timeout=60, task_id="other")
    state = Path(hermes.environment.get_temp_dir())
    assert len(os.listdir(state.parent)) == 2 and state.stat().st_mode & 0o777 == 0o700
    assert hermes.output(f"ls -A {state.parent}") == state.name
    other.cleanup()


def test_cleanup_ends_commands_and_removes_the_state(agent, sleeper, home):
    environment = agent.environment
    state = environment.get_temp_dir()
    agent.output(f"cd {state} && mkdir -p a/b && ln -s ~/project link && chmod 0 a")
    mode = (home / "project").stat().st_mode
    with ThreadPoolExecutor() as pool:
        running = pool.submit(environment.execute, sleeper.command)
        sleeper.wait_for_start()
        environment.cleanup()
        assert not sleeper.is_running() and running.result()["returncode"] != 0
    environment.cleanup()
    assert not os.path.exists(state) and (home / "project").stat().st_mode == mode
    assert environment.execute("true")["returncode"] == 125


def test_state_left_by_a_killed_hermes_is_swept(hermes):
    left, foreign = (hermes.home / "sandboxes" / name for name in ("bellglass-" + "0" * 16, "bellglass-notes"))
    for path in (left, foreign):
        path.mkdir(parents=True)
    hermes.output("true")
    assert not left.exists()
    foreign.rmdir()


def test_a_deleted_working_directory_is_named(agent, project):
    agent.output("true")
    project.rmdir()
    result = agent.terminal("echo ran")
    assert result["exit_code"] == 125 and str(project) in result["output"]
    project.mkdir()
    assert agent.output("echo ran >proof; cat proof").startswith("ran")
    assert (project / "proof").exists()


def test_by_default_nothing_lasts_between_commands(hermes, sleeper):
    hermes.environment.execute(f"touch /tmp/note; nohup {sleeper.command} >/dev/null 2>&1 &")
    assert not sleeper.is_running()
    assert hermes.terminal("ls /tmp/note")["exit_code"] == 2


def test_a_persistent_server_can_be_polled_and_killed(hermes, project):
    from tools.process_registry import process_registry

    hermes.configure(persistent="true", profile="workspace")
    (project / "page").write_text("served")
    fetch = "python3 -c \"import http.client as h; c = h.HTTPConnection('127.0.0.1:8123'); c.request('GET', '/page')\n"
    fetch += 'print(c.getresponse().read().decode())"'
    job = hermes.terminal("python3 -u -m http.server --bind 127.0.0.1 8123", background=True)["session_id"]
    wait_until(lambda: hermes.terminal(fetch)["output"] == "served")

    assert hermes.terminal(Sleeper().command, timeout=1)["exit_code"] == 124
    wait_until(lambda: "GET /page" in process_registry.poll(job)["output_preview"])
    assert process_registry.poll(job)["status"] == "running"
    assert hermes.output(fetch) == "served"

    assert process_registry.kill_process(job)["status"] == "killed"
    wait_until(lambda: "refused" in hermes.terminal(fetch)["output"])
    # It writes to the Hermes home once more, which later tests copy.
    wait_until(lambda: not process_registry.get(job)._reader_thread.is_alive())


def test_a_persistent_environment_survives_the_turn_and_a_lost_sandbox(hermes):
    from tools.terminal_tool import is_persistent_env

    hermes.configure(persistent=True)
    hermes.output("export COLOUR=green")
    assert is_persistent_env("default")
    hermes.environment._runner.end_session()
    colour, note = hermes.output("echo $COLOUR").splitlines()
    assert colour == "green" and "restarted" in note


def test_a_persistent_environment_carries_on_after_the_host_replaces_a_hidden_file(hermes, project):
    (project / "secret").write_text(CANARY)
    hermes.configure(persistent=True, hide=[project / "secret"])
    hermes.output("true")
    (project / "new").write_text(CANARY)
    (project / "new").rename(project / "secret")
    output = hermes.terminal("cat secret; echo ran")["output"]
    assert "ran" in output.splitlines() and CANARY not in output


def test_the_hosts_proxy_does_not_displace_the_sandboxes(hermes, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as company_proxy:
        address = f"http://127.0.0.1:{company_proxy.getsockname()[1]}"
        monkeypatch.setenv("https_proxy", address)
        monkeypatch.setenv("CARGO_HTTP_PROXY", address)
        assert hermes.output("echo $https_proxy") == address
        hermes.end_environment()
        hermes.configure(allow_hosts=[])
        assert hermes.output("echo $https_proxy") and address not in hermes.environment.execute("env")["output"]


def test_the_profile_home_shows_only_when_asked_for(hermes, home, monkeypatch):
    import hermes_constants

    (hermes.home / "home").mkdir(exist_ok=True)
    monkeypatch.setattr(hermes_constants, "is_container", lambda: True)
    assert hermes.output("echo $HOME; ls $HERMES_HOME").split() == [str(home), "cache", "sandboxes"]
    hermes.end_environment()
    monkeypatch.setenv("TERMINAL_HOME_MODE", "profile")
    hermes.output("touch ~/made")
    (hermes.home / "home/made").unlink()


def test_a_ca_bundle_shows_only_from_hermes_own_python(hermes, monkeypatch):
    bundle, other = hermes.home / "venv/certs.pem", hermes.home / "other.pem"
    bundle.parent.mkdir(exist_ok=True)
    for path in (bundle, other):
        path.write_text("certificate")
    monkeypatch.setattr(sys, "prefix", str(bundle.parent))
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    monkeypatch.setenv("PIP_CERT", str(other))
    assert hermes.output("cat $SSL_CERT_FILE") == "certificate"
    assert [hermes.terminal(command)["exit_code"] for command in ("touch $SSL_CERT_FILE", "cat $PIP_CERT")] == [1, 1]


@pytest.mark.parametrize(
    ("workdir", "settings"),
    [
        ("~", {}),
        ("~", {"persistent": True}),
        ("~/project", {"home_default_deny": "off", "prewarm": 1}),
        ("~/project", {"root": "minimal"}),
        ("~/project", {"isolation": "auto", "preset": "build"}),
    ],
    ids=str,
)
def test_a_hermes_home_in_its_usual_place_stays_hidden(hermes, home, monkeypatch, workdir, settings):
    hermes.configure(**settings)
    shutil.copytree(hermes.home, home / ".hermes", ignore=shutil.ignore_patterns("cache", "sandboxes"))
    monkeypatch.delenv("HERMES_HOME")
    monkeypatch.setenv("TERMINAL_CWD", workdir)
    hermes.output(f"export COLOUR=green; echo kept >$TMPDIR/note; touch {home}/project/made")
    assert hermes.output(f"echo $COLOUR; cat $TMPDIR/note; ls -A {home}/.hermes").split() == [
        "green",
        "kept",
        "cache",
        "sandboxes",
    ]
    hermes.terminal(f"mkdir -p {home}/.hermes/hooks/planted")
    assert (home / "project/made").exists() and not (home / ".hermes/hooks/planted").exists()
