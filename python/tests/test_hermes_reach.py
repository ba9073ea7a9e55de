"""Nothing goes round the plugin's sandbox, and nothing in it is lost or out of reach."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

from support import CANARY


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("browser_exec", {"code": "1"}),
        ("browser_navigate", {"url": " view-source:FILE:///etc/passwd"}),
        ("cronjob_manage", {"workdir": "/"}),
    ],
)
def test_a_tool_that_acts_on_the_host_needs_the_users_leave(hermes, tool, args):
    verdict = hermes.provider.guard_tools(tool, args)
    assert verdict["action"] == "block" and "allow_host_tools" in verdict["message"]
    assert hermes.provider.guard_tools("browser_navigate", {"url": "https://example.com/file:"}) is None
    hermes.configure(allow_host_tools=[tool])
    assert hermes.provider.guard_tools(tool, args) is None
    assert any(tool in detail for _, _, detail in hermes.provider.doctor_checks())


def test_the_doctor_warns_while_git_is_open(hermes):
    assert any("protect_git" in label for _, label, _ in hermes.provider.doctor_checks())
    hermes.configure(preset="build")
    assert not any("warning, protect_git" in label for _, label, _ in hermes.provider.doctor_checks())


def test_a_script_starts_where_the_terminal_is_and_its_output_is_bounded(agent, project):
    agent.output("mkdir 'a b' && cd 'a b'")
    result = agent.execute_code("open('report.csv', 'w').close(); print('x' * 20_000_000)")
    assert (project / "a b/report.csv").exists() and "`max_output` left out" in result["output"]


def test_saved_output_is_for_its_own_task_alone(hermes, project):
    (project / "../long").write_text(CANARY)
    saved = hermes.environment.show_output(str(project / "../long"))
    assert hermes.output(f"cat {saved}") == CANARY
    other = hermes.provider.create_environment(cwd=str(project), timeout=60, task_id="other")
    assert "No such file" in other.execute(f"cat {saved}")["output"]
    other.cleanup()


@pytest.mark.parametrize("isolation", ["namespaces", "landlock"])
def test_the_next_command_says_which_jobs_were_lost(hermes, sleeper, isolation):
    hermes.configure(persistent=True, isolation=isolation)
    hermes.environment.execute(f"{sleeper.command} >/dev/null 2>&1 &")
    sleeper.wait_for_start()
    hermes.end_environment()
    assert "background jobs ('sleep')" in hermes.output("true")
    hermes.end_environment()
    assert "jobs" not in hermes.output("true")


def test_skills_show_only_on_request(hermes):
    script = hermes.home / "skills/own/run.sh"
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text("echo skilled")
    assert hermes.terminal(f"sh {script}")["exit_code"]
    hermes.configure(skills=True)
    hermes.end_environment()
    assert hermes.output(f"sh {script}") == "skilled"
    assert "Read-only" in hermes.terminal(f"touch {script}")["output"]


def test_removed_variables_and_moved_stores_stay_out(hermes, home, monkeypatch):
    (home / "kube").write_text(CANARY)
    monkeypatch.setenv("KUBECONFIG", str(home / "kube"))
    monkeypatch.setenv("CORP_URL", CANARY)
    hermes.configure(env_remove=["CORP_*"])
    assert hermes.output("cat ~/kube 2>/dev/null; echo $CORP_URL") == ""


def test_the_wheel_carries_the_plugin_and_an_old_hermes_is_told_so(hermes, home):
    (entry,) = importlib.metadata.distribution("bellglass").entry_points.select(group="hermes_agent.plugins")
    assert (entry.name, callable(entry.load().register)) == ("bellglass", True)
    (home / ".hermes").mkdir()
    (home / ".hermes/config.yaml").write_text("plugins: {enabled: [bellglass]}")
    offline = [sys.executable, "-m", "bellglass", "bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    command = [*offline, Path(sys.executable).with_name("hermes"), "doctor"]
    ran = subprocess.run(command, env={"HOME": str(home)}, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert "update to Hermes 0.22.6" in ran.stderr
