"""Starts an environment's shells, each in a fresh sandbox or all in one session."""

from __future__ import annotations

import contextlib
import logging
import os
import subprocess
import threading
import time
import weakref
from typing import Any

import bellglass

# Hermes sleeps between polls. Waiting inside the first ones instead lets a short command return when it ends.
_EAGER_SECONDS = 0.1
_FAILED = 125
# Hermes bounds only the terminal tool's output, and saves less than this of a script's.
_MAX_SCRIPT_OUTPUT = 8 << 20
# Only the sandbox's own processes can be signalled, whichever ones /proc shows.
_LIST_JOBS = r"""for dir in /proc/[0-9]*; do pid=${dir#/proc/}
[ "$pid" != $$ ] && kill -0 "$pid" && read -r name < "$dir/comm" && echo "$name"; done 2>/dev/null"""


class Handle:
    """A running shell, as Hermes's wait loop wants it. It never raises, or Hermes would run the command again."""

    def __init__(self, process: bellglass.Process, is_bounded: bool) -> None:
        self._process = process
        self._eager_until = time.monotonic() + _EAGER_SECONDS
        self._failure: str | None = None
        self.stdin = process.stdin
        self.stdout = process.stdout
        self._relay: threading.Thread | None = None
        if is_bounded:
            reader, writer = os.pipe()
            self.stdout = open(reader, encoding="utf-8", errors="replace")  # noqa: SIM115
            self._relay = threading.Thread(target=self._pass_on_output, args=(writer,), daemon=True)
            self._relay.start()

    def _pass_on_output(self, writer: int) -> None:
        with contextlib.suppress(bellglass.Error, OSError), open(writer, "w", encoding="utf-8") as pipe:
            pipe.write(self._process.communicate()[0])

    @property
    def returncode(self) -> int | None:
        return _FAILED if self._failure else self._process.returncode

    @property
    def warnings(self) -> list[str]:
        return self._process.warnings

    @property
    def denied_paths(self) -> list[dict[str, Any]]:
        return self._process.denied_paths

    def poll(self) -> int | None:
        return self.wait(max(self._eager_until - time.monotonic(), 0))

    def wait(self, timeout: float | None = None) -> int | None:
        try:
            self._process.wait(timeout)
            if self._relay:
                self._relay.join(_EAGER_SECONDS * 20)
        except subprocess.TimeoutExpired:
            pass
        except (bellglass.Error, OSError) as error:
            self._failure = str(error)
        return self.returncode

    def kill(self) -> None:
        with contextlib.suppress(bellglass.Error, OSError):
            self._process.kill()
        self.wait()

    def hint(self, output: str) -> str | None:
        with contextlib.suppress(bellglass.Error, OSError):
            return self._failure or self._process.hint_from(output)
        return None


class Runner:
    def __init__(self, sandbox: bellglass.Sandbox, persistent: bool, notes: list[str]) -> None:
        self._notes = notes
        self._sandbox: bellglass.Sandbox | None = sandbox
        self._session = sandbox.session() if persistent else None
        self._handles: weakref.WeakSet[Handle] = weakref.WeakSet()
        # Reentrant, because the garbage collector may call `close` at any point.
        self._lock = threading.RLock()
        self.restarted = False

    def start(self, args: list[str], env: dict[str, str | None], feeds_stdin: bool, is_script: bool) -> Handle:
        stdin = bellglass.PIPE if feeds_stdin else bellglass.DEVNULL

        def spawn(launcher: bellglass.Runner) -> Handle:
            process = launcher.spawn(
                args,
                env=env,
                stdin=stdin,
                stdout=bellglass.PIPE,
                stderr=bellglass.STDOUT,
                text=True,
                max_output=_MAX_SCRIPT_OUTPUT,
            )
            return Handle(process, is_bounded=is_script and not feeds_stdin)

        launcher = self._launcher()
        try:
            handle = spawn(launcher)
        except bellglass.Error as error:
            if isinstance(launcher, bellglass.Sandbox) or isinstance(error, bellglass.SettingsError):
                raise
            # The session no longer fits the host, perhaps because the working directory was replaced. Nothing ran.
            self.end_session()
            handle = spawn(self._launcher())
        with self._lock:
            self._handles.add(handle)
            if self._sandbox is None:
                handle.kill()
        return handle

    def jobs(self) -> list[str]:
        """The names of the programs that run in the session."""
        if not (self._session and self._session.alive):
            return []
        try:
            names = self._session.run(["bash", "-c", _LIST_JOBS], text=True, timeout=2, max_output=4096).stdout
        except bellglass.Error:
            return []
        return sorted({name for name in names.splitlines() if not name.startswith("bellglass-")})

    def end_session(self) -> None:
        """The next command gets a new one."""
        try:
            if self._session:
                self._session.close()
        except bellglass.Conflict as error:
            if str(error) not in self._notes:
                logging.getLogger(__name__).warning("bellglass: %s", error)
                self._notes.append(str(error))

    def close(self) -> None:
        with self._lock:
            self._sandbox = None
            handles = list(self._handles)
        for handle in handles:
            handle.kill()
        self.end_session()

    def _launcher(self) -> bellglass.Sandbox | bellglass.Session:
        with self._lock:
            if self._sandbox is None:
                raise bellglass.Error("this environment has been closed; the next command gets a new one")
            if self._session and not self._session.alive:
                self.end_session()
                self._session = self._sandbox.session()
                self.restarted = True
            return self._session or self._sandbox
