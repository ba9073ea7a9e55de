import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import bellglass
from support import CANARY, Sleeper, require


def new_directory():
    # Not under /tmp, which a sandbox replaces: a file there would be out of reach whatever the policy said.
    return Path(tempfile.mkdtemp(prefix="bellglass-test.", dir="/var/tmp")).resolve()


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """A HOME with a key in it. Every test starts in its `project` directory."""
    home = new_directory()
    for name in (".ssh", "project"):
        (home / name).mkdir()
    (home / ".ssh/key").write_text(CANARY)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    for name in [name for name in os.environ if name.startswith(("XDG_", "HERMES_", "TERMINAL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(home / "project")
    yield home
    shutil.rmtree(home)


@pytest.fixture
def project(home):
    return home / "project"


@pytest.fixture
def sandbox():
    return bellglass.Sandbox(profile="workspace")


@pytest.fixture(params=["sandbox", "session"])
def runner(request, sandbox):
    """Both of the things that start commands."""
    if request.param == "sandbox":
        yield sandbox
    else:
        with sandbox.session() as session:
            yield session


@pytest.fixture
def sleeper():
    return Sleeper()


@pytest.fixture(scope="session")
def hermes_home():
    require(importlib.util.find_spec("hermes_cli"), "hermes-agent, and so Python 3.11 to 3.13")
    path = new_directory()
    yield path
    shutil.rmtree(path)


@pytest.fixture
def hermes(hermes_home, project, monkeypatch):
    """Hermes with the plugin as its backend, at default settings and with no environment yet."""
    from hermes_host import Hermes

    monkeypatch.setenv("HERMES_HOME", str(hermes_home))
    monkeypatch.setenv("TERMINAL_CWD", str(project))
    monkeypatch.setenv("TERMINAL_ENV", "bellglass")
    hermes = Hermes(hermes_home)
    yield hermes
    hermes.forget()


@pytest.fixture(params=[False, True], ids=["fresh", "persistent"])
def agent(request, hermes):
    """Hermes in each of the plugin's two modes."""
    hermes.persistent = request.param
    hermes.configure(persistent=request.param)
    return hermes
