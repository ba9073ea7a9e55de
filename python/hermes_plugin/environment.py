"""The Hermes environment: every terminal, file and code tool reaches the machine through `execute`."""

from __future__ import annotations

import contextlib
import contextvars
import logging
import os
import re
import shlex
from typing import Any

from tools.environments.base import BaseEnvironment, EnvironmentConnectionError
from tools.environments.local import _pipe_stdin, _prepend_shell_init, _resolve_shell_init_files

import bellglass

from . import scripts
from .config import Config
from .directories import Directories
from .runner import Handle, Runner
from .variables import Variables

logger = logging.getLogger(__name__)

_MAX_DENIED_PATHS = 20
_HANDLE_KEY = "bellglass_handle"
_KILL_JOB = re.compile(r"kill (\d+) 2>/dev/null")
# Lists a process before its descendants, so that all are found before any is signalled.
_KILL_TREE = r"""__tree() { echo "$1"; for p in $(grep -ls "^PPid:\s*$1\$" /proc/[0-9]*/status | cut -d/ -f3)
do __tree "$p"; done; }; kill $(__tree %s) 2>/dev/null"""

# Set while Hermes runs an internal command in another directory, which must not change the model's `cwd`.
_is_internal_command = contextvars.ContextVar("is_internal_command", default=False)
_is_script = contextvars.ContextVar("is_script", default=False)


class BellglassEnvironment(BaseEnvironment):
    def __init__(self, config: Config, *, cwd: str, timeout: int, task_id: str, notes: list[str]) -> None:
        """`notes` are for the task's next command, which may run in a later environment."""
        self._cleanups = contextlib.ExitStack()
        self._owner = os.getpid()
        self._workdir = config.workdir
        self._persistent = config.persistent
        self._is_undoable = config.switch("undoable")
        self._cwd = config.workdir
        self._lost_cwd_marker = f"__BELLGLASS_LOST_CWD_{os.urandom(6).hex()}__"
        self._logged: set[str] = set()
        self._pending_notes = notes
        self._noted_cwd: str | None = None
        self._directories = Directories(config, task_id)
        self._cleanups.callback(self._directories.remove_state)
        self._state = str(self._directories.state)
        try:
            self._variables = Variables(config, self._directories)
            self._open(config)
        except BaseException:
            self.cleanup()
            raise
        super().__init__(cwd or config.workdir, timeout)
        self.init_session()

    def _open(self, config: Config) -> None:
        """Launch one test sandbox first, because `init_session` swallows errors."""
        try:
            settings = config.settings | self._directories.settings(config) | self._variables.settings()
            sandbox = bellglass.Sandbox(**settings)
            trial = sandbox.run(["bash", "-c", ":"], check=True, max_output=4096)
            self._runner = Runner(sandbox, config.persistent, self._pending_notes)
            self._cleanups.callback(self._runner.close)
            self._cleanups.callback(_note_jobs, self._runner, self._pending_notes)
        except bellglass.SettingsError:
            raise
        except bellglass.Error as error:
            raise _connection_error(error) from error
        self._log_new(trial.warnings)

    def _log_new(self, warnings: list[str]) -> list[str]:
        new = [warning for warning in warnings if warning not in self._logged]
        self._logged.update(new)
        for warning in new:
            logger.warning("bellglass: %s", warning)
        return new

    @property
    def cwd(self) -> str:
        return self._cwd

    @cwd.setter
    def cwd(self, path: str) -> None:
        if not _is_internal_command.get() and not f"{path}/".startswith(f"{self._state}/"):
            self._cwd = path

    def get_temp_dir(self) -> str:
        return self._state

    def execute(self, command: str, cwd: str = "", **options: Any) -> dict[str, Any]:
        # Only the terminal tool bounds its capture. Other output may be a file's content, and gets no notes.
        from_terminal = bool(options.get("bounded_capture"))
        is_script = command.lstrip("( ").startswith((f"cd {self._state}/", f"cd '{self._state}/"))
        if self._persistent and not from_terminal and (job := _KILL_JOB.fullmatch(command)):
            # Hermes knows only the shell around a job, and the job would outlive that.
            command = _KILL_TREE % job[1]
        cwd = cwd or self.cwd
        if not from_terminal:
            command = self._follow_terminal(command, is_script)
        script_token = _is_script.set(is_script and not from_terminal)
        token = _is_internal_command.set(not from_terminal and (is_script or cwd == "/" != self.cwd))
        try:
            result: dict[str, Any] = super().execute(command, cwd, **options)
        except bellglass.Unavailable as error:
            raise _connection_error(error) from error
        except bellglass.Error as error:
            return {"output": f"bellglass: the command did not start: {error}", "returncode": 125}
        finally:
            _is_internal_command.reset(token)
            _is_script.reset(script_token)
        if saved := result.get("full_output_path"):
            # Hermes has yet to redact that file, and does so to whichever one is named here.
            with contextlib.suppress(OSError):
                result["full_output_path"] = self.show_output(saved)
                os.remove(saved)
        handle = result.pop(_HANDLE_KEY, None)
        self._pending_notes += self._log_new(handle.warnings if handle else [])
        output = result["output"]
        result["output"] = output.replace(self._lost_cwd_marker, "", 1)
        if from_terminal or is_script:
            self._add_notes(result, handle, lost_cwd=cwd if self._lost_cwd_marker in output else None)
        return result

    def apply_changes(self) -> None:
        """An `undoable` session applies its changes when it closes."""
        if self._is_undoable:
            self._runner.end_session()

    def show_output(self, path: str) -> str:
        return self._directories.show_output(path)

    def _follow_terminal(self, command: str, is_script: bool) -> str:
        note = f"{self._state}/cwd"
        if is_script:
            return scripts.start_in(command, self.cwd, self._workdir, note)
        if self._persistent and self._state in command and self._noted_cwd != self.cwd:
            # A command could have made that file a link, so it is written from inside.
            self._noted_cwd = self.cwd
            return f"printf %s {shlex.quote(self.cwd)} > {shlex.quote(note)}\n{command}"
        return command

    def _add_notes(self, result: dict[str, Any], handle: Handle | None, lost_cwd: str | None) -> None:
        notes, self._pending_notes[:] = list(self._pending_notes), []
        if self._runner.restarted:
            self._runner.restarted = False
            notes.append("the sandbox had to be restarted; background jobs and the files in /tmp are gone")
        if lost_cwd:
            notes.append(f"{lost_cwd!r} is gone or hidden, so this command ran in {self._workdir!r}")
        # After a timeout or an interrupt the status is Hermes's, and the kill needs no explaining.
        if handle and result["returncode"] == handle.returncode and (hint := handle.hint(result["output"])):
            notes.append(hint)
        for denied in handle.denied_paths[:_MAX_DENIED_PATHS] if handle else []:
            notes.append(f"denied: {denied['access']} {denied['path']!r} ({denied['allow'] or 'a credential store'})")
        if notes:
            result["output"] = "\n".join([result["output"].rstrip("\n"), *(f"bellglass: {note}" for note in notes)])

    def cleanup(self) -> None:
        """Safe to call twice and on a partly built object. Does nothing in a forked child."""
        if getattr(self, "_owner", None) == os.getpid():
            self._cleanups.close()

    def _before_execute(self) -> None:
        if not self._directories.keep_scratch():
            self._runner.end_session()

    def _prepare_command(self, command: str) -> tuple[str, None]:
        """Hermes would put the user's password on stdin. It gives no privilege here, but could be read."""
        return command, None

    def _quote_shell_path(self, path: str) -> str:
        # Hermes 0.19 ends the snapshot's temporary name with a process id, which is the same in every fresh sandbox.
        return shlex.quote(f"{path}{os.urandom(6).hex()}." if path.endswith(".tmp.") else path)

    def _wrap_command(self, command: str, cwd: str) -> str:
        # Only the shell can tell whether a directory is there: it may be hidden, or lie in a /tmp that is gone.
        target = self._quote_cwd_for_cd(cwd if cwd.startswith("~") else os.path.join(self.cwd, cwd))
        lines = [
            f"builtin cd -- {target} 2>/dev/null || builtin printf {self._lost_cwd_marker}",
            # The user's rc files may have put these into the snapshot.
            f"builtin unset -v {' '.join(self._variables.unwanted)}",
            command,
        ]
        return str(super()._wrap_command("\n".join(lines), self._workdir))

    def _run_bash(
        self, cmd_string: str, *, login: bool = False, timeout: int = 120, stdin_data: str | None = None
    ) -> Handle:
        if login:
            args = ["bash", "-l", "-c", _prepend_shell_init(cmd_string, _resolve_shell_init_files())]
        else:
            args = ["bash", "-c", cmd_string]
        handle = self._runner.start(
            args, self._variables.for_command(self.env), stdin_data is not None, _is_script.get()
        )
        if stdin_data is not None:
            _pipe_stdin(handle, stdin_data)
        return handle

    def _wait_for_process(self, proc: Handle, *args: Any, **options: Any) -> dict[str, Any]:
        """Hermes may wait on another thread, so the handle travels to `execute` in the result."""
        return {**super()._wait_for_process(proc, *args, **options), _HANDLE_KEY: proc}


def _note_jobs(runner: Runner, notes: list[str]) -> None:
    if jobs := runner.jobs():
        notes.append(
            f"the last sandbox was closed, which ended its background jobs ({', '.join(map(repr, jobs))}) and emptied "
            "/tmp. Hermes closes one that is idle for terminal.lifetime_seconds; a job started with background=true "
            "keeps it open"
        )


def _connection_error(error: bellglass.Error) -> Exception:
    hint = "No command ran. The user should follow the remedy in the message; `hermes doctor` gives the details."
    wrapped: Exception = EnvironmentConnectionError(f"bellglass cannot start a sandbox: {error}", retry_hint=hint)
    return wrapped
