"""The settings' names and types. The engine validates their values."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, Union

Path = Union[str, bytes, "os.PathLike[str]"]
Amount = Union[float, str]
Switch = Union[bool, str]
Binds = Sequence[Union[Path, Mapping[str, object]]]


class Settings(TypedDict, total=False):
    """The keywords of `Sandbox` and `doctor`, which are the keys of the config file. None means the default."""

    profile: Literal["restricted", "workspace", "network"] | str | None
    preset: Literal["classic", "build", "claude", "codex", "gemini", "mcp", "github"] | str | Sequence[str] | None
    workdir: Path | None
    binds: Binds | None
    reveal: Binds | None
    home_allow: Sequence[Path] | None
    home_default_deny: Literal["dot", "all", "off"] | Switch | None
    hide: Sequence[Path] | None
    hide_patterns: Sequence[str] | None
    protect: Sequence[Path] | None
    protect_git: Switch | None
    draft: str | None
    undoable: Switch | None
    caches: Literal["read-only", "private", "persistent"] | str | None
    state: str | None
    scratch: Path | None
    root: Literal["host", "minimal"] | Path | None
    devices: Sequence[Path] | None
    env: Mapping[str, Path] | str | None
    env_passthrough: Sequence[str] | None
    env_remove: Sequence[str] | None
    clear_env: Switch | None
    memory_mb: Amount | None
    cpu_seconds: Amount | None
    max_procs: Amount | None
    total_memory_mb: Amount | None
    cpus: Amount | None
    tmp_mb: Amount | None
    timeout: Amount | None
    trace: Switch | None
    seccomp: Switch | None
    nested_userns: Switch | None
    landlock: Literal["off", "auto", "required"] | str | None
    isolation: Literal["namespaces", "landlock", "auto"] | str | None
    allow_hosts: Sequence[str] | None
    deny_hosts: Sequence[str] | None
    secrets: Sequence[str | Mapping[str, object]] | None
    relays: Sequence[str] | None
    publish: Sequence[int | str] | None
    prewarm: Amount | None


def without_defaults(settings: Mapping[str, object]) -> dict[str, object]:
    """Drop the settings that are None. An unknown key stays, so that the engine refuses it by name."""
    return {
        key: "" if value is None else value
        for key, value in settings.items()
        if value is not None or key not in Settings.__annotations__
    }
