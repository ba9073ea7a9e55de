"""Starts an environment's shells, each in a fresh sandbox or all in one session."""

from __future__ import annotations

import contextlib
import subprocess
import threading
import time
import weakref

import bellglass

# Hermes sleeps between polls. Waiting inside the first ones instead lets a short command return when it ends.
_EAGER_SECONDS = 0.1
_FAILED = 125


class Handle:
    """A running shell, as Hermes's wait loop wants it. It never raises, or Hermes would run the command again."""

    def __init__(self, process: bellglass.Process) -> None:
        self._process = process
        self._eager_until = time.monotonic() + _EAGER_SECONDS
        self._failure: str | None = None
        self.stdin = process.stdin
        self.stdout = process.stdout

    @property
    def returncode(self) -> int | None:
        return _FAILED if self._failure else self._process.returncode

    @property
    def warnings(self) -> list[str]:
        return self._process.warnings

    def poll(self) -> int | None:
        return self.wait(max(self._eager_until - time.monotonic(), 0))

    def wait(self, timeout: float | None = None) -> int | None:
        try:
            self._process.wait(timeout)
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
    def __init__(self, sandbox: bellglass.Sandbox, persistent: bool) -> None:
        self._sandbox: bellglass.Sandbox | None = sandbox
        self._session = sandbox.session() if persistent else None
        self._handles: weakref.WeakSet[Handle] = weakref.WeakSet()
        # Reentrant, because the garbage collector may call `close` at any point.
        self._lock = threading.RLock()
        self.restarted = False

    def start(self, args: list[str], env: dict[str, str | None], feeds_stdin: bool) -> Handle:
        stdin = bellglass.PIPE if feeds_stdin else bellglass.DEVNULL

        def spawn(launcher: bellglass.Sandbox | bellglass.Session) -> Handle:
            return Handle(
                launcher.spawn(args, env=env, stdin=stdin, stdout=bellglass.PIPE, stderr=bellglass.STDOUT, text=True)
            )

        launcher = self._launcher()
        try:
            handle = spawn(launcher)
        except bellglass.Error as error:
            if isinstance(launcher, bellglass.Sandbox) or isinstance(error, bellglass.SettingsError):
                raise
            # The session no longer fits the host, perhaps because the working directory was replaced. Nothing ran.
            launcher.close()
            handle = spawn(self._launcher())
        with self._lock:
            self._handles.add(handle)
            if self._sandbox is None:
                handle.kill()
        return handle

    def end_session(self) -> None:
        """The next command gets a new one."""
        if self._session:
            self._session.close()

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
                self._session = self._sandbox.session()
                self.restarted = True
            return self._session or self._sandbox
