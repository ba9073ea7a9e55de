"""The variables that a command starts with: Hermes's own choice, which lacks provider keys."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from typing import Any

from tools.environments.local import _make_run_env

from .config import Config, provider_key_names
from .directories import Directories

# Each leads to a program outside the sandbox that acts for the user.
_AGENTS = ("SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS", "WSL_INTEROP")
_ESSENTIAL = ("PATH", "HOME", "TERM", "LANG")


class Variables:
    """Variables that Hermes leaves unchanged are inherited, so the sandbox can adjust them, as it does proxies.

    The rest is set for each command, because Hermes's choice depends on the conversation.
    """

    def __init__(self, config: Config, directories: Directories) -> None:
        self._directories = directories
        self._only_essential = config.switch("clear_env")
        self._dropped = {*_AGENTS, *provider_key_names()}
        self._kept = config.items("env_passthrough")
        self._removed = [str(pattern) for pattern in config.items("env_remove")]
        self._set_by_user = {*self._kept, *_names_in(config.items("env"))}
        self._temporary = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), _temporary_directory(config, directories))
        from_hermes = self._from_hermes({})
        self._inherited = {name: value for name, value in from_hermes.items() if os.environ.get(name) == value}
        self.unwanted = [name for name in _AGENTS if name not in self._set_by_user]

    def settings(self) -> dict[str, Any]:
        return {"clear_env": True, "env_passthrough": [*self._kept, *self._inherited]}

    def for_command(self, additions: dict[str, str]) -> dict[str, str | None]:
        wanted = {**dict.fromkeys(self._inherited), **self._from_hermes(additions)}
        return {
            name: value
            for name, value in wanted.items()
            if name not in self._set_by_user and not value == self._inherited.get(name) == os.environ.get(name)
        }

    def _from_hermes(self, additions: dict[str, str]) -> dict[str, str]:
        variables: dict[str, str] = _make_run_env(additions)
        if self._only_essential:
            variables = {name: value for name, value in variables.items() if name in _ESSENTIAL or name in additions}
        home = variables.get("HOME")
        if home and home != os.environ.get("HOME") and self._directories.is_hidden_profile_home(home):
            # Hermes also picks that home by itself, in a container.
            variables["HOME"] = os.path.expanduser("~")
        return {name: value for name, value in variables.items() if not self._is_removed(name)} | self._temporary

    def _is_removed(self, name: str) -> bool:
        return name in self._dropped or any(fnmatchcase(name, pattern) for pattern in self._removed)


def _names_in(env: list[Any]) -> list[str]:
    """The `env` setting holds tables and `NAME=VALUE` strings."""
    return [str(name) for entry in env for name in (entry if isinstance(entry, dict) else [entry.partition("=")[0]])]


def _temporary_directory(config: Config, directories: Directories) -> str:
    if "scratch" in config.settings:
        return os.path.realpath(os.path.expanduser(str(config.settings["scratch"])))
    return "/tmp" if config.profile == "restricted" else str(directories.scratch_mount)
