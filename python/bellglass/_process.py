"""A running command."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator
from typing import IO, Any

from . import _arguments, _native
from ._errors import SettingsError
from ._result import Result


class Process:
    """A running command, like `subprocess.Popen`. `Sandbox.spawn` and `Session.spawn` make one.

    Dropping it ends the command, and so does Ctrl-C during a wait. It has no `pid`, since the command's number means
    nothing outside the sandbox.

    Attributes:
        args: The command, as it was given.
        stdin: The pipe to it, if `PIPE` was asked for, else None.
        stdout: Likewise, from it.
        stderr: Likewise.
    """

    def __init__(self, args: _arguments.Args, child: _native.Child, launcher: _native.Launcher, text: bool) -> None:
        self.args = args
        self._child = child
        self._launcher = launcher  # A session would end with its last reference.
        self._text = text
        self._result: Result | None = None
        self._capture: _native.Capture | None = None
        self._unread: list[Any] = []
        self._outputs: tuple[Any, Any] | None = None
        stdin, stdout, stderr = child.take_pipes()
        self.stdin = self._open(stdin, "w")
        self.stdout = self._open(stdout, "r")
        self.stderr = self._open(stderr, "r")

    @property
    def returncode(self) -> int | None:
        """As in `Result`; None until `poll`, `wait` or `communicate` has seen the end."""
        return self._result.returncode if self._result else None

    @property
    def reason(self) -> str | None:
        """As in `Result`; None until the end."""
        return self._result.reason if self._result else None

    @property
    def hint(self) -> str | None:
        """As in `Result`; None until the end. See also `hint_from`."""
        return self._result.hint if self._result else None

    @property
    def warnings(self) -> list[str]:
        """As in `Result`; empty until the end."""
        return self._result.warnings if self._result else []

    @property
    def denied_hosts(self) -> list[str]:
        """As in `Result`; empty until the end."""
        return self._result.denied_hosts if self._result else []

    @property
    def report(self) -> dict[str, Any] | None:
        """As in `Result`; None until the end."""
        return self._result.report if self._result else None

    def hint_from(self, output: bytes | str) -> str | None:
        """The hint for a failed command, given the output that you read from its pipes. Many causes show only there."""
        return self._child.hint_from(_arguments.encode(output)) if self.poll() else None

    def poll(self) -> int | None:
        """The exit status, or None while the command runs."""
        return self._wait(0)

    def wait(self, timeout: float | None = None) -> int:
        """Wait for the exit status. After `timeout` seconds, raise `subprocess.TimeoutExpired` and let it run on."""
        with self._kill_on_ctrl_c():
            status = self._wait(_arguments.seconds(timeout))
        if status is None:
            raise subprocess.TimeoutExpired(self.args, timeout or 0)
        return status

    def communicate(self, input: _arguments.Input = None, timeout: float | None = None) -> tuple[Any, Any]:
        """Send `input`, close stdin, and return what is left of stdout and stderr when the command ends.

        After `timeout` seconds, raise `subprocess.TimeoutExpired`; a later call carries on and loses nothing.
        """
        data, timeout = _arguments.encode(input), _arguments.seconds(timeout)
        if data and (self.stdin is None or self.stdin.closed):
            raise SettingsError('"input" needs a stdin that is an open PIPE')
        if self._outputs is None:
            self._capture = self._capture or self._hand_over_pipes(data)
            with self._kill_on_ctrl_c():
                captured = self._capture.wait(timeout)
            if captured is None:
                raise subprocess.TimeoutExpired(self.args, timeout or 0)
            self._result = Result(self.args, captured[0])
            stdout, stderr = (
                None if start is None else start + _arguments.decode(rest, self._text)
                for start, rest in zip(self._unread, captured[1:])
            )
            self._outputs, self._capture = (stdout, stderr), None
        return self._outputs

    def send_signal(self, number: int) -> None:
        """Send the command a signal. Does nothing once it has ended."""
        if not isinstance(number, int) or not 0 < number < signal.NSIG:
            raise SettingsError(f"{number!r} is not a signal number")
        self._child.signal(number)

    def terminate(self) -> None:
        """Send the command SIGTERM."""
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        """End the command and all that it started, also what it left running in a session."""
        self._child.kill()

    def __enter__(self) -> Process:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Close the pipes and wait. An exception ends the command."""
        if error_type is not None:
            self.kill()
        self._close_pipes()
        self.wait()

    def __repr__(self) -> str:
        return f"<Process args={self.args!r} returncode={self.returncode}>"

    def _open(self, descriptor: int | None, mode: str) -> IO[Any] | None:
        if descriptor is None:
            return None
        if self._text:
            return open(descriptor, mode, encoding="utf-8", errors="replace", newline="\n")
        return open(descriptor, mode + "b")

    @contextlib.contextmanager
    def _kill_on_ctrl_c(self) -> Iterator[None]:
        """The command is not in the terminal's process group, so the key would not reach it by itself."""
        try:
            yield
        except KeyboardInterrupt:
            self.kill()
            raise

    def _wait(self, timeout: float | None) -> int | None:
        if self._result is None and (fields := self._child.wait(timeout)):
            self._result = Result(self.args, fields)
        return self.returncode

    def _hand_over_pipes(self, data: bytes) -> _native.Capture:
        if self.stdin and not self.stdin.closed:
            with contextlib.suppress(BrokenPipeError):
                self.stdin.flush()
        capture = _native.Capture(self._child, data, (_number(self.stdin), _number(self.stdout), _number(self.stderr)))
        self._unread = [_take_buffered(pipe) for pipe in (self.stdout, self.stderr)]
        self._close_pipes()
        return capture

    def _close_pipes(self) -> None:
        for pipe in (self.stdout, self.stderr, self.stdin):
            if pipe:
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()


def _number(pipe: IO[Any] | None) -> int | None:
    return None if pipe is None or pipe.closed else pipe.fileno()


def _take_buffered(pipe: IO[Any] | None) -> Any:
    """What an earlier `readline` read ahead. With /dev/null in the pipe's place, reading gives that and no more."""
    if pipe is None or pipe.closed:
        return None
    with open(os.devnull, "rb") as null:
        os.dup2(null.fileno(), pipe.fileno(), inheritable=False)
    return pipe.read()
