"""Hermes Agent 0.19.0 with the plugin loaded.

That release, the newest on PyPI, has the tools and the environment base class but no interface for terminal
providers. `add_provider_interface` supplies one. All else that runs is Hermes's own code.
"""

import functools
import json
import os
import shutil
import sys
import types
from pathlib import Path

PLUGIN = Path(__file__).resolve().parent.parent / "hermes_plugin"


class EnvironmentConnectionError(RuntimeError):
    def __init__(self, reason, *, retry_hint=""):
        super().__init__(reason)
        self.retry_hint = retry_hint


class TerminalEnvironmentProvider:
    is_remote = is_container = skip_container_guards = True


def add_module(name, **members):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)


@functools.cache
def add_provider_interface():
    """Returns what the plugin registers, once Hermes has loaded it."""
    from hermes_cli import config, plugins
    from tools.environments import base

    registered = types.SimpleNamespace()

    def get_config(ctx, key, default=None):
        return config.load_config()["plugins"]["entries"][ctx.manifest.name]["settings"].get(key, default)

    def set_config(ctx, key, value):
        config.set_config_value(f"plugins.entries.{ctx.manifest.name}.settings.{key}", value)

    add_module("agent.terminal_env_provider", TerminalEnvironmentProvider=TerminalEnvironmentProvider)
    add_module("tools.terminal_scope", terminal_env=os.environ.get)
    base.EnvironmentConnectionError = EnvironmentConnectionError
    context = plugins.PluginContext
    context.get_config, context.set_config = get_config, set_config
    context.register_terminal_environment_provider = lambda _, provider: setattr(registered, "provider", provider)
    context.register_system_prompt_section = lambda _, name, render: setattr(registered, "section", render)
    return registered


class Hermes:
    """Calls Hermes's tools as its agent loop would. HERMES_HOME must already name `home`."""

    def __init__(self, home):
        self.home = home
        shutil.copytree(PLUGIN, home / "plugins/bellglass", dirs_exist_ok=True)
        self.configure()
        registered = add_provider_interface()

        from hermes_cli.plugins import discover_plugins
        from tools import terminal_tool

        discover_plugins(force=True)
        self.provider, self.prompt_section = registered.provider, registered.section
        self._terminal = terminal_tool
        terminal_tool._create_environment = self.provider.create_environment
        # Its thread would outlive the test, and fill whatever HOME it finds a minute later.
        terminal_tool._start_cleanup_thread = lambda: None

    def configure(self, **settings):
        """Replaces the plugin's settings. They apply from the next environment on."""
        config = {
            "plugins": {"enabled": ["bellglass"], "entries": {"bellglass": {"settings": settings}}},
            # Otherwise Hermes would look for a model and download a scanner.
            "approvals": {"mode": "manual"},
            "security": {"tirith_enabled": False},
        }
        (self.home / "config.yaml").write_text(json.dumps(config, default=str))
        if module := sys.modules.get("hermes_cli.config"):
            module._LOAD_CONFIG_CACHE.clear()

    @property
    def environment(self):
        if "default" not in self._terminal._active_environments:
            assert self.output("echo ready") == "ready"
        return self._terminal._active_environments["default"]

    def terminal(self, command, **options):
        return json.loads(self._terminal.terminal_tool(command, **options))

    def output(self, command):
        result = self.terminal(command)
        assert result["exit_code"] == 0, result
        return result["output"]

    def file_tool(self, name, *args, **options):
        from tools import file_tools

        return json.loads(getattr(file_tools, f"{name}_tool")(*args, **options))

    def execute_code(self, code):
        from tools.code_execution_tool import execute_code

        return json.loads(execute_code(code))

    def end_environment(self):
        """What Hermes does to an idle environment. It remembers the directory."""
        self._terminal.cleanup_vm("default")

    def forget(self):
        self.end_environment()
        self._terminal._session_cwd.clear()
