"""The bellglass terminal backend for Hermes Agent.

Every `hermes` command loads this package, so the modules that import the `bellglass` wheel are loaded only on use.
"""

from __future__ import annotations

import sys
from typing import Any

_TOO_OLD = (
    "this Hermes cannot take a terminal backend from a plugin, so nothing is sandboxed, and with "
    "`terminal.backend: bellglass` it has no terminal tool; update to Hermes 0.22.6 or later"
)


def register(ctx: Any) -> None:
    """Called by Hermes with the plugin's context."""
    if not hasattr(ctx, "register_terminal_environment_provider"):
        # Hermes only logs the exception.
        print(f"bellglass: {_TOO_OLD}", file=sys.stderr)
        raise RuntimeError(_TOO_OLD)
    from .provider import BellglassProvider

    provider = BellglassProvider(ctx)
    ctx.register_terminal_environment_provider(provider)
    ctx.register_system_prompt_section("bellglass", provider.prompt_section)
    ctx.register_command("undo-files", provider.undo, "Take back the last command's changes to files", "[--force]")
    ctx.register_hook("pre_tool_call", provider.guard_tools)
    ctx.register_hook("transform_tool_result", provider.relocate_saved_output)
