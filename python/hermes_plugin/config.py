"""Reads the user's settings from Hermes."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass
from typing import Any

from hermes_cli.config import load_config

import bellglass

from .host_tools import BLOCKED

# Only the plugin may set `reveal`: a config file must not open hidden directories.
KEYS = (
    *(key for key in bellglass.Settings.__annotations__ if key != "reveal"),
    "persistent",
    "skills",
    "allow_host_tools",
)
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


@dataclass(frozen=True)
class Config:
    """`settings` are keywords for `bellglass.Sandbox`, and always hold an absolute `workdir`."""

    settings: dict[str, Any]
    persistent: bool
    skills: bool
    allow_host_tools: list[str]

    @property
    def workdir(self) -> str:
        return str(self.settings["workdir"])

    @property
    def profile(self) -> str:
        return self.choice("profile", "network")

    @property
    def protects_git(self) -> bool:
        return _switch("protect_git", self.settings.get("protect_git", self.choice("preset", "classic") != "classic"))

    def choice(self, key: str, default: str) -> str:
        return str(self.settings.get(key, default)).strip().lower()

    def switch(self, key: str) -> bool:
        return _switch(key, self.settings.get(key, False))

    def items(self, key: str) -> list[Any]:
        return _items(self.settings.get(key, []))


def allowed_host_tools(ctx: Any) -> list[str]:
    names = _items(ctx.get_config("allow_host_tools", None) or [])
    for name in names:
        if not isinstance(name, str) or name not in BLOCKED:
            raise bellglass.SettingsError(f'"allow_host_tools" takes a list from {", ".join(BLOCKED)}, not {name!r}')
    return names


def read(ctx: Any, workdir: str) -> Config:
    """The settings as they are now. Raises `ValueError` for a bad one, naming its key."""
    values = {key: ctx.get_config(key, None) for key in dict.fromkeys((*KEYS, *_keys_in_file()))}
    settings = {key: value for key, value in values.items() if value is not None and str(value).strip()}
    if "reveal" in settings:
        raise bellglass.SettingsError('"reveal" cannot be set in a config file; use "binds"')
    persistent = _switch("persistent", settings.pop("persistent", False))
    skills = _switch("skills", settings.pop("skills", False))
    settings.pop("allow_host_tools", None)
    if "draft" in settings and not persistent:
        raise bellglass.SettingsError('"draft" needs `persistent: true`, since Hermes runs several commands at once')
    settings.setdefault("workdir", workdir)
    bellglass.Sandbox(**{**settings, "prewarm": 0})
    settings["workdir"] = os.path.abspath(os.path.expanduser(settings["workdir"]))
    return Config(settings, persistent, skills, allowed_host_tools(ctx))


def provider_key_names() -> set[str]:
    """The variables in which the user's custom providers keep their keys. Hermes removes only the built-in ones."""

    def search(node: object) -> set[str]:
        if isinstance(node, dict):
            named = {str(value) for key, value in node.items() if str(key).endswith("key_env")}
            return named | search(list(node.values()))
        return {name for item in node for name in search(item)} if isinstance(node, list) else set()

    return search(load_config())


def _keys_in_file() -> list[str]:
    """The keys in the config file. The context cannot list them, and a misspelt `hide` must be refused."""
    table: Any = load_config()
    for key in ("plugins", "entries", "bellglass", "settings"):
        table = table.get(key) if isinstance(table, dict) else None
    if table and not isinstance(table, dict):
        raise bellglass.SettingsError("plugins.entries.bellglass.settings must be a mapping of keys to values")
    return [str(key) for key in table or ()]


def _switch(key: str, value: object) -> bool:
    word = str(value).strip().lower()
    if word not in _TRUE + _FALSE:
        raise bellglass.SettingsError(f'"{key}" must be true or false, not {value!r}')
    return word in _TRUE


def _items(value: object) -> list[Any]:
    """A list setting, which `hermes config set` stores as a string."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        # A pattern may start that way too.
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    return list(value) if isinstance(value, (list, tuple)) else [value]
