"""The bellglass terminal backend for Hermes Agent.

Every `hermes` command loads this package, so the modules that import the `bellglass` wheel are loaded only on use.
"""

from __future__ import annotations

from typing import Any


def register(ctx: Any) -> None:
    """Called by Hermes with the plugin's context."""
    from .provider import BellglassProvider

    provider = BellglassProvider(ctx)
    ctx.register_terminal_environment_provider(provider)
    ctx.register_system_prompt_section("bellglass", provider.prompt_section)
    ctx.register_hook("pre_tool_call", provider.guard_documents)
