"""The warnings of `hermes doctor` about what is open, or ignored."""

from __future__ import annotations

from collections.abc import Iterator

from hermes_cli.config import DEFAULT_CONFIG, load_config

from .config import Config

_IN_PLACE_OF = {
    "docker_network": "`profile: workspace`",
    "docker_volumes": "`binds`",
    "docker_env": "`env`",
    "docker_forward_env": "`env_passthrough`",
    "docker_image": "`root`",
    "container_memory": "`total_memory_mb`",
    "container_cpu": "`cpus`",
}


def warnings(config: Config) -> Iterator[tuple[str, str]]:
    """Each as a topic and a sentence."""
    hermes = load_config()
    yield "host tools", "Hermes's web, browser, media and messaging tools are not sandboxed; see the plugin's guide."
    if config.allow_host_tools:
        yield "allow_host_tools", f"the model can act on the host with {', '.join(config.allow_host_tools)}."
    if hermes.get("mcp_servers"):
        yield "MCP servers", "they run outside the sandbox; start them with `bellglass run` to confine them."
    if config.profile != "restricted" and not config.protects_git:
        yield "protect_git", "it is off, so a command can have Hermes's own git run code. Fix: set `protect_git: true`."
    defaults = DEFAULT_CONFIG["terminal"]
    for key, value in (hermes.get("terminal") or {}).items():
        if str(key).startswith(("docker_", "container_")) and value != defaults.get(key):
            fix = f" Fix: use the plugin's {_IN_PLACE_OF[key]}." if key in _IN_PLACE_OF else ""
            yield f"terminal.{key}", f"bellglass ignores it.{fix}"
