"""The plugin's settings, manifest, set-up, doctor rows and degraded mode, and the contract check."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bellglass
from hermes_host import PLUGIN, EnvironmentConnectionError
from support import CANARY, REFUSE_NAMESPACES, REPOSITORY, output_of, python


def create(hermes):
    return hermes.provider.create_environment(cwd="", timeout=60, image=None, added_later=True)


def test_the_bubblewrap_plugins_settings_keep_their_meaning(hermes, home):
    for name in ("data", "private", ".tool", "documents"):
        (home / name).mkdir()
        (home / name / "file").write_text(name + "\n")
    hermes.configure(
        profile="restricted",
        memory_mb=512,
        cpu_seconds=9,
        max_procs=64,
        binds=[{"src": home / "data", "dest": "/mnt", "readonly": False}],
        home_allow=[".tool", "private"],
        hide=["~/private"],
        home_default_deny="all",
    )
    script = (
        "ulimit -v; ulimit -t; touch made /mnt/made 2>/dev/null; cat ~/{.tool,private,documents}/file 2>/dev/null; :"
    )
    assert hermes.output(script).split() == ["524288", "9", ".tool"]
    assert (home / "data/made").exists() and not (home / "project/made").exists()


def test_restricted_has_a_read_only_scratch_but_working_temporary_files(hermes):
    hermes.configure(profile="restricted")
    assert "Read-only" in hermes.terminal("touch $HERMES_HOME/cache/scratch/made")["output"]
    assert hermes.output("export COLOUR=green; mktemp").startswith("/tmp/")
    assert hermes.output("echo $COLOUR") == "green"


def test_settings_as_the_config_command_and_yaml_give_them(hermes, project, monkeypatch):
    from hermes_cli.config import set_config_value

    (project / "secret").write_text(CANARY)
    monkeypatch.setenv("COLOUR", "red")
    values = {
        "memory_mb": "1G",
        "cpu_seconds": "",
        "hide": json.dumps([str(project / "secret")]),
        "env": '{"COLOUR": "green"}',
        "landlock": "off",
        "home_default_deny": "off",
    }
    for key, value in values.items():
        set_config_value(f"plugins.entries.bellglass.settings.{key}", value)
    assert hermes.output("ulimit -v; ulimit -t; cat secret; echo $COLOUR").split() == ["1048576", "30", "green"]


def test_workdir_scratch_and_clear_env_can_be_set(hermes, home, monkeypatch):
    for name in ("site", "spill"):
        (home / name).mkdir()
    monkeypatch.setenv("DROPPED", "1")
    monkeypatch.setenv("KEPT", "2")
    hermes.configure(workdir="~/site", scratch="~/spill", clear_env="true", env_passthrough=["KEPT"])
    assert hermes.output("touch ~/site/made $TMP/made; echo $DROPPED$KEPT $TMPDIR") == f"2 {home}/spill"
    assert (home / "site/made").exists() and (home / "spill/made").exists()


def test_landlock_isolation_works(hermes, home):
    hermes.configure(isolation="landlock")
    assert hermes.output("export COLOUR=green; echo kept >$TMPDIR/note") == ""
    assert hermes.output("echo $COLOUR; cat $TMPDIR/note") == "green\nkept"
    for path in (home / ".ssh/key", hermes.home / "config.yaml"):
        assert "denied" in hermes.environment.execute(f"cat {path}")["output"]


@pytest.mark.parametrize(
    ("key", "value"),
    [("hid", ["x"]), ("profile", "open"), ("persistent", "maybe"), ("binds", '["oops"'), ("reveal", ["~/.hermes"])],
)
def test_a_bad_setting_is_named_everywhere_and_runs_nothing(hermes, project, key, value):
    hermes.configure(**{key: value})
    with pytest.raises(ValueError, match=key):
        create(hermes)
    assert key in hermes.terminal("touch made")["error"] and not (project / "made").exists()
    assert hermes.provider.probe()[0] == "needs_setup" and key in hermes.provider.probe()[1]
    assert any(not ok and key in detail for ok, _, detail in hermes.provider.doctor_checks())
    assert key in hermes.prompt_section({})


def test_a_refused_environment_leaves_no_state(hermes):
    hermes.configure(protect=["not-there"])
    with pytest.raises(ValueError, match="not-there"):
        create(hermes)
    assert not list(hermes.home.glob("sandboxes/*"))


def test_a_healthy_provider(hermes):
    provider = hermes.provider
    assert (provider.is_remote, provider.is_container, provider.skip_container_guards) == (False, False, False)
    assert provider.is_available() and provider.check_requirements({}) and provider.probe() == ("ready", "")
    rows = provider.doctor_checks()
    assert bellglass.__version__ in rows[0][2] and all(ok for ok, _, _ in rows)
    checks = [row for row in rows[1:] if "warning" not in row[1]]
    for (_, label, detail), check in zip(checks, bellglass.doctor()["checks"], strict=True):
        assert check["name"] in label and (check["fix"] or "") in detail


@pytest.mark.parametrize("start", ["project", ".ssh", "/"])
def test_the_default_directory_is_the_launch_directory_if_that_can_be_one(hermes, home, monkeypatch, start):
    monkeypatch.chdir(home / start)
    monkeypatch.delenv("TERMINAL_CWD")
    provider = type(hermes.provider)(hermes.provider._ctx)
    expected = str(home / "project" if start == "project" else home)
    environment = provider.create_environment(cwd=provider.default_cwd, timeout=60)
    assert environment.execute("pwd")["output"] == expected + "\n"
    environment.cleanup()


def test_setup_saves_the_chosen_profile(hermes, monkeypatch):
    def choose(question, labels, default):
        if "recommended" in labels[default]:
            return default
        assert labels[default].startswith("workspace")
        return next(index for index, label in enumerate(labels) if label.startswith("restricted"))

    hermes.configure(profile="workspace")
    monkeypatch.setattr("hermes_cli.setup.prompt_choice", choose)
    at_exit = []
    monkeypatch.setattr("atexit.register", at_exit.append)
    hermes.provider.post_setup()
    # As `hermes setup` does.
    hermes.configure(profile="workspace")
    at_exit[0]()
    monkeypatch.setattr("atexit.register", lambda function, *args: function)
    assert hermes.output("ulimit -v") == "unlimited"
    assert "Read-only" in hermes.terminal("touch made")["output"]


def test_the_prompt_describes_the_sandbox_in_use(hermes, project, monkeypatch):
    default = hermes.prompt_section({})
    assert f'"{project}" is writable' in default and "network is reachable" in default and "jobs end" in default
    hermes.configure(profile="restricted", persistent=True, allow_hosts='["pypi.org"]')
    strict = hermes.prompt_section({})
    assert f'"{project}" is read-only' in strict and '["pypi.org"]' in strict and "jobs and /tmp last" in strict
    monkeypatch.setenv("TERMINAL_ENV", "local")
    assert hermes.prompt_section({}) == ""


@pytest.mark.parametrize(
    ("obstacle", "status", "remedy"),
    [
        ("sys.platform = 'darwin'", "unavailable", "Linux"),
        ("sys.modules['bellglass'] = None", "needs_setup", "pip install --no-index"),
        ("", "unavailable", "namespace"),
    ],
    ids=["another system", "no wheel", "no namespaces"],
)
def test_without_a_sandbox_the_backend_is_degraded_and_runs_nothing(hermes, project, obstacle, status, remedy):
    code = f"""
        exec({"" if obstacle else REFUSE_NAMESPACES!r})
        import json, pathlib
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from hermes_host import Hermes
        hermes = Hermes(pathlib.Path(os.environ["HERMES_HOME"]))
        {obstacle}
        provider = hermes.provider
        answers = [provider.check_requirements({{}}), provider.probe(), provider.doctor_checks()]
        print(json.dumps([*answers, hermes.terminal("touch made")]))
    """
    usable, probe, rows, result = json.loads(output_of(python(code)))
    assert not usable and probe[0] == status and remedy in probe[1]
    assert any(not ok and remedy in detail for ok, _, detail in rows)
    assert remedy in result["error"] and EnvironmentConnectionError.__name__ in result["traceback"]
    assert not (project / "made").exists()


def test_loading_the_plugin_does_not_load_the_wheel(hermes):
    code = f"""
        import pathlib
        del sys.modules["bellglass"]
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from hermes_host import Hermes
        print(Hermes(pathlib.Path(os.environ["HERMES_HOME"])).provider.is_available(), "bellglass" in sys.modules)
    """
    assert output_of(python(code)) == "True False\n"


def test_the_manifest_agrees_with_the_code(hermes):
    import yaml

    manifest = yaml.safe_load((PLUGIN / "plugin.yaml").read_text())
    schema = manifest["config_schema"]
    assert manifest["version"] == bellglass.__version__
    assert "python_dependencies" not in manifest, "Hermes would ask a public index"
    assert set(schema) == set(importlib.import_module("bellglass_hermes.config").KEYS)
    del schema["persistent"], schema["skills"], schema["allow_host_tools"]
    defaults = {key: entry["default"] for key, entry in schema.items() if "default" in entry}
    assert bellglass.Sandbox(**defaults).explain() == bellglass.Sandbox().explain()
    for key, entry in schema.items():
        for choice in entry.get("choices", ()):
            bellglass.Sandbox(**{key: choice})


def check_contract(path):
    result = subprocess.run([sys.executable, REPOSITORY / "scripts/check-hermes", path], capture_output=True, text=True)
    return result.returncode, {
        line.split()[3] for line in result.stdout.splitlines() if line.startswith("does not fit")
    }


def test_the_contract_check_finds_what_this_hermes_lacks_and_what_a_later_one_breaks(hermes, project):
    installed = Path(importlib.import_module("tools").__file__).parent.parent
    status, lacking = check_contract(installed)
    assert status == 1
    assert {misfit.split(".")[0] for misfit in lacking if misfit[0].isupper()} == {
        "PluginContext",
        "TerminalEnvironmentProvider",
        "EnvironmentConnectionError",
    }
    assert {misfit for misfit in lacking if misfit[0].islower()} == {
        "agent.terminal_env_provider.TerminalEnvironmentProvider",
        "tools.environments.base.EnvironmentConnectionError",
        "tools.terminal_scope.terminal_env",
    }

    shutil.copytree(installed / "tools", project / "tools")
    for name in ("hermes_cli", "hermes_constants.py"):
        os.symlink(installed / name, project / name)
    base = project / "tools/environments/base.py"
    base.write_text(base.read_text().replace("login: bool = False,", "login: bool = False, user: str = '',"))
    assert check_contract(project)[1] - lacking == {"BaseEnvironment._run_bash(cmd_string,"}
    assert check_contract(project / "tools")[0] == 2
