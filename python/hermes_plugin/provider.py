"""What Hermes asks of a backend before and around its environments: health, set-up and the prompt."""

from __future__ import annotations

import atexit
import functools
import importlib.util
import json
import logging
import os
import sys
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from agent.terminal_env_provider import TerminalEnvironmentProvider
from tools.terminal_scope import terminal_env

from . import host_tools

if TYPE_CHECKING:
    from .config import Config

logger = logging.getLogger(__name__)

PROFILES = {
    "network": "write to the working directory, and use the network",
    "workspace": "write to the working directory; no network",
    "restricted": "read only; no network",
}
PRESETS = {
    "build": "compilers and package managers work, and git's hooks are protected (recommended)",
    "classic": "256 MB and 30 s for each process, which is too little for Node, Java or Cargo",
}
# What a running environment may hold.
_ONLY_ONCE = dict.fromkeys(("publish", "prewarm", "draft"))
INSTALL = (
    "install the wheel that `scripts/dist` builds in a bellglass checkout into Hermes's own Python: "
    f"{sys.executable} -m pip install --no-index dist/bellglass-*.whl"
)


class BellglassProvider(TerminalEnvironmentProvider):
    name = "bellglass"
    display_name = "bellglass"
    description = "Run commands on this machine, in a sandbox that hides your credentials."
    env_description = "a bellglass sandbox on this Linux machine"

    # Commands see the host's paths and can change the user's project, so approvals must stay on.
    is_remote = False
    is_container = False
    skip_container_guards = False

    def __init__(self, ctx: Any) -> None:
        self._ctx = ctx
        self._notes: dict[str, list[str]] = {}
        self._environments: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._obstacle = ""
        try:
            self._launch_directory = os.getcwd()
        except OSError:
            self._launch_directory = os.path.expanduser("~")

    @functools.cached_property
    def default_cwd(self) -> str:
        """Where Hermes was started, or HOME if no sandbox could work there."""
        try:
            import bellglass
        except ImportError:
            return self._launch_directory
        try:
            bellglass.Sandbox(profile="restricted", workdir=self._launch_directory).explain(self._launch_directory)
        except bellglass.Error:
            return os.path.expanduser("~")
        return self._launch_directory

    def is_available(self) -> bool:
        return sys.platform == "linux" and importlib.util.find_spec("bellglass") is not None

    def check_requirements(self, config: dict[str, Any]) -> bool:
        status, detail = self.probe()
        if status != "ready" and detail != self._obstacle:
            # Hermes drops the tools without a word.
            logger.error("The bellglass backend cannot run commands: %s", detail)
            print(f"bellglass: the terminal and file tools are off: {detail}", file=sys.stderr)
        self._obstacle = detail
        return status == "ready"

    def probe(self) -> tuple[str, str]:
        if load_error := _load_error():
            return "needs_setup" if sys.platform == "linux" else "unavailable", str(load_error)
        import bellglass

        try:
            settings = self._config().settings | _ONLY_ONCE
            bellglass.Sandbox(**settings).run(["bash", "-c", ":"], timeout=1.5, check=True)
        except ValueError as error:
            return "needs_setup", str(error)
        except bellglass.CommandError as error:
            # A sandbox that is slow on a busy host has still started, and "no" would cost the user the terminal tool.
            return ("ready", "") if error.result.reason == "timeout" else ("needs_setup", str(error))
        except Exception as error:
            return "unavailable", str(error)
        return "ready", ""

    def doctor_checks(self) -> list[tuple[bool, str, str]]:
        if load_error := _load_error():
            return [(False, "bellglass", str(load_error))]
        import bellglass

        from .advice import warnings

        rows = [(True, "bellglass", f"version {bellglass.__version__}")]
        try:
            config = self._config()
            checks = bellglass.doctor(**config.settings | {"draft": None})["checks"]
        except (ValueError, bellglass.Error) as error:
            return [*rows, (False, "bellglass settings", str(error))]
        for check in checks:
            detail = f"{check['detail']} Fix: {check['fix']}" if check["fix"] else check["detail"]
            rows.append((check["status"] != "fail", f"bellglass {check['name']}", detail))
        # Hermes has no row between good and failed.
        return rows + [(True, f"bellglass warning, {topic}", text) for topic, text in warnings(config)]

    def setup_instructions(self) -> list[str]:
        return [
            "Commands run on this machine in a sandbox. Your credentials and Hermes's own files are hidden.",
            "Only the working directory (terminal.cwd, or where you start Hermes) can be written.",
            "Settings are under plugins.entries.bellglass.settings. `hermes doctor` checks this host.",
            *([str(load_error)] if (load_error := _load_error()) else []),
        ]

    def post_setup(self) -> None:
        answers = {
            "profile": self._ask("profile", "What may commands do?", PROFILES),
            "preset": self._ask("preset", "Which limits should commands get?", PRESETS),
        }

        def save() -> None:
            for key, answer in answers.items():
                self._ctx.set_config(key, answer)

        save()
        # `hermes setup` goes on to write the config as it was before this call.
        atexit.register(save)

    def _ask(self, key: str, question: str, choices: dict[str, str]) -> Any:
        from hermes_cli.setup import prompt_choice

        names: list[Any] = list(choices)
        labels = [f"{name}: {meaning}" for name, meaning in choices.items()]
        given = self._ctx.get_config(key, None) or names[0]
        if (current := str(given).strip().lower()) not in names:
            return [*names, given][prompt_choice(question, [*labels, f"keep {given!r}"], len(names))]
        return names[prompt_choice(question, labels, names.index(current))]

    def create_environment(self, *, cwd: str, timeout: int, task_id: str = "default", **_: Any) -> Any:
        from tools.environments.base import EnvironmentConnectionError

        if load_error := _load_error():
            raise EnvironmentConnectionError(str(load_error), retry_hint=load_error.remedy)
        from .environment import BellglassEnvironment

        notes = self._notes.setdefault(task_id, [])
        environment = BellglassEnvironment(self._config(), cwd=cwd, timeout=timeout, task_id=task_id, notes=notes)
        self._environments[task_id] = environment
        return environment

    def prompt_section(self, session_info: Any = None) -> str:
        """What the model should know of its sandbox. Empty if another backend is in use."""
        if not self._is_chosen():
            return ""
        if obstacle := _load_error() or self._obstacle:
            return f"No command can run: {obstacle}. Tell the user."
        from .prompt import describe

        try:
            return describe(self._config())
        except ValueError as error:
            return f"No command can run until the user corrects the bellglass plugin's settings: {error}"

    def guard_tools(self, tool_name: str, args: dict[str, Any], task_id: str = "", **_: Any) -> object:
        """A `pre_tool_call` hook that keeps Hermes's own tools from going round the sandbox."""
        if not self._is_chosen():
            return None
        try:
            if tool_name == "read_file":
                refusal = self._refuse_document(str(args.get("path", "")), task_id or "default")
            else:
                refusal = host_tools.refusal(tool_name, args, self._allowed_host_tools)
        except Exception as error:  # Hermes would treat an exception as approval.
            refusal = f"cannot tell whether this use of {tool_name} stays in the sandbox: {error}"
        return {"action": "block", "message": f"bellglass: {refusal}"} if refusal else None

    def relocate_saved_output(self, tool_name: str, result: object, task_id: str = "", **_: Any) -> str | None:
        """A `transform_tool_result` hook that moves a script's long output to where `read_file` can see it."""
        if tool_name != "execute_code" or not self._is_chosen() or not isinstance(result, str):
            return None
        # Hermes has most tasks share the default environment.
        environment = self._environments.get(task_id) or self._environments.get("default")
        if not environment or not (saved := json.JSONDecoder().raw_decode(result)[0].get("stdout_spill_path")):
            return None
        old, new = (json.dumps(path, ensure_ascii=False)[1:-1] for path in (saved, environment.show_output(saved)))
        return result.replace(old, new)

    def undo(self, arguments: str = "") -> str:
        """The `/undo-files` command."""
        import bellglass

        try:
            for environment in list(self._environments.values()):
                environment.apply_changes()
            counts = bellglass.undo(self._config().workdir, force=arguments.strip() == "--force")
        except (ValueError, bellglass.Error) as error:
            return f"bellglass: {error}"
        return f"Took back {', '.join(f'{count} {kind}' for kind, count in counts.items())}."

    def _allowed_host_tools(self) -> list[str]:
        from .config import allowed_host_tools

        return allowed_host_tools(self._ctx)

    def _refuse_document(self, path: str, task_id: str) -> str | None:
        from .documents import opened_by_hermes

        if not (real_path := opened_by_hermes(path, task_id)):
            return None
        import bellglass

        (verdict,) = bellglass.Sandbox(**self._config().settings | {"prewarm": None}).explain(real_path)["paths"]
        return f"{real_path!r} is hidden: {verdict['rule']}" if verdict["access"] == "hidden" else None

    def _is_chosen(self) -> bool:
        return bool(terminal_env("TERMINAL_ENV", "local").strip().lower() == self.name)

    def _config(self) -> Config:
        from .config import read

        # The `cwd` that Hermes hands to a new environment follows the model's `cd`, so it never decides this.
        workdir = terminal_env("TERMINAL_CWD", "").strip()
        return read(self._ctx, self.default_cwd if workdir in ("", ".", "auto", "cwd") else workdir)


class _LoadError(NamedTuple):
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"


def _load_error() -> _LoadError | None:
    """Why the engine cannot be loaded, or None if it can."""
    if sys.platform != "linux":
        return _LoadError("bellglass needs Linux", "run Hermes on Linux or WSL2, or choose another terminal.backend")
    try:
        from bellglass import Sandbox  # noqa: F401
    except ImportError as error:
        return _LoadError(f"the bellglass package cannot be loaded ({error})", INSTALL)
    return None
