"""Hermes's tools that act on the host, past the sandbox."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from hermes_cli.config import load_config

Arguments = dict[str, Any]


class _HostTool(NamedTuple):
    does: str
    applies: Callable[[Arguments], object] = lambda _: True


def _with(*names: str) -> Callable[[Arguments], object]:
    return lambda args: any(args.get(name) for name in names)


def _opens_a_file(args: Arguments) -> bool:
    return "file:" in "".join(str(args.get("url", "")).lower().split()).partition("//")[0]


def _skills_run_commands(_: Arguments) -> object:
    return (load_config().get("skills") or {}).get("inline_shell")


BLOCKED = {
    "browser_exec": _HostTool("runs Python"),
    "browser_cdp": _HostTool("controls a browser that can read and write files"),
    "browser_console": _HostTool("runs JavaScript in a browser", _with("expression")),
    "browser_navigate": _HostTool("opens a file", _opens_a_file),
    "computer_use": _HostTool("types and clicks"),
    "cronjob_manage": _HostTool(
        "runs a script, or makes another directory writable,", _with("script", "monitor", "monitor_script", "workdir")
    ),
    "cronjob": _HostTool("runs a script, or makes another directory writable,", _with("script", "workdir")),
    "delegate_task": _HostTool("starts a program", lambda args: "acp_command" in str(args)),
    "kanban_create": _HostTool("makes another directory writable", _with("workspace_path")),
    "skill_manage": _HostTool("writes commands that `skills.inline_shell` runs", _skills_run_commands),
    "text_to_speech": _HostTool("writes a file", _with("output_path")),
}


def refusal(name: str, args: Arguments, allowed: Callable[[], list[str]]) -> str | None:
    tool = BLOCKED.get(name)
    if tool is None or not tool.applies(args) or name in allowed():
        return None
    return (
        f"this use of {name} {tool.does} on the host, outside the sandbox, so it is blocked. Only the user can allow "
        f"it: hermes config set plugins.entries.bellglass.settings.allow_host_tools '[\"{name}\"]'"
    )
