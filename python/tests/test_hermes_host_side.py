"""What Hermes does in its own process must not undo the sandbox."""

import json
import subprocess
import sys

import pytest

from support import CANARY


@pytest.mark.parametrize(("settings", "escapes"), [({}, True), ({"protect_git": True}, False)])
def test_a_command_cannot_plant_code_for_hermes_own_git(hermes, home, project, settings, escapes):
    from agent.coding_context import build_coding_workspace_block

    subprocess.run(["git", "init", "--quiet"], check=True)
    hermes.configure(**settings)
    hermes.terminal(f"git config core.fsmonitor 'touch {home}/escaped #'")
    build_coding_workspace_block(project)
    assert (home / "escaped").exists() == escapes


def test_a_new_warning_reaches_the_model_once(hermes):
    subprocess.run(["git", "init", "--quiet"], check=True)
    hermes.configure(protect_git=True)
    assert "commondir" in hermes.output("echo ../x >.git/commondir")
    assert hermes.output("true") == ""


def test_read_file_does_not_open_hidden_documents(hermes, home, project):
    from model_tools import handle_function_call

    notebook = json.dumps({"cells": [{"cell_type": "markdown", "source": [CANARY]}], "nbformat": 4})
    for directory in (project, home / ".ssh"):
        (directory / "notes.ipynb").write_text(notebook)
    (project / "link.ipynb").symlink_to(home / ".ssh/notes.ipynb")
    assert CANARY in handle_function_call("read_file", {"path": "notes.ipynb"})
    for path in ("~/.ssh/notes.ipynb", "link.ipynb"):
        answer = handle_function_call("read_file", {"path": path})
        assert "is hidden" in answer and CANARY not in answer


def test_read_file_is_blocked_where_the_check_cannot_be_made(hermes, home, monkeypatch):
    from model_tools import handle_function_call

    (home / ".ssh/notes.ipynb").write_text(json.dumps({"cells": [{"cell_type": "markdown", "source": [CANARY]}]}))
    # As if the check's import of a private name of Hermes's had failed.
    monkeypatch.setitem(sys.modules, type(hermes.provider).__module__.replace(".provider", ".documents"), None)
    answer = handle_function_call("read_file", {"path": "~/.ssh/notes.ipynb"})
    assert "cannot tell whether" in answer and CANARY not in answer


def test_keys_behind_a_link_or_of_a_custom_provider_are_hidden(hermes, home, monkeypatch):
    from hermes_cli.config import set_config_value

    (home / "hermes.env").write_text(CANARY)
    monkeypatch.setenv("CORP_LLM_KEY", CANARY)
    script = "cat ~/hermes.env; echo $CORP_LLM_KEY"
    assert hermes.environment.execute(script)["output"].count(CANARY) == 2
    hermes.end_environment()
    set_config_value("providers.corp.key_env", "CORP_LLM_KEY")
    link = hermes.home / ".env"
    link.unlink(missing_ok=True)
    link.symlink_to(home / "hermes.env")
    try:
        assert hermes.environment.execute(script)["output"].endswith("No such file or directory\n\n")
    finally:
        link.unlink()
