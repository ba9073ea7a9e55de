"""A running command."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator
from typing import IO, Any

from . import _arguments, _native
from ._errors import SettingsError
from ._result import Result
from ._started import Started


class Process(Started):
    """A running command, like `subprocess.Popen`. `Sandbox.spawn` and `Session.spawn` make one.

    Dropping it ends the command, and so does Ctrl-C during a wait. It has no `pid`, since the command's number means
    nothing outside the sandbox.

    Attributes:
        args: The command, as it was given.
        stdin: The pipe to it, if `PIPE` was asked for, else None.
        stdout: Likewise, from it.
        stderr: Likewise.
        pty: With `pty=True`, the master of its terminal, as an unbuffered binary file.
    """

    def __init__(self, args: _arguments.Args, child: _native.Child, launcher: _native.Launcher, text: bool) -> None:
        super().__init__(args, child, launcher)
        self._text = text
        self._unread: list[Any] = []
        self._outputs: tuple[Any, Any] | None = None
        stdin, stdout, stderr = self._pipes
        self.stdin = self._open(stdin, "w")
        self.stdout = self._open(stdout, "r")
        self.stderr = self._open(stderr, "r")

    @property
    def truncated(self) -> bool:
        """Whether `max_output` left something out of what `communicate` returned."""
        return bool(self._result and self._result.truncated)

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
            if not self._unread:
                self._hand_over_pipes(data)
            with self._kill_on_ctrl_c():
                captured = self._child.output(timeout)
            if captured is None:
                raise subprocess.TimeoutExpired(self.args, timeout or 0)
            self._result = Result(self.args, captured[0], truncated=captured[3])
            stdout, stderr = (
                None if start is None else start + _arguments.decode(rest, self._text)
                for start, rest in zip(self._unread, captured[1:3])
            )
            self._outputs = (stdout, stderr)
        return self._outputs

    def kill(self) -> None:
        """End the command and all that it started, also what it left running in a session."""
        self._child.kill()

    def __enter__(self) -> Process:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Close the pipes, hang up the terminal, and wait. An exception ends the command."""
        if error_type is not None:
            self.kill()
        self._close_pipes()
        if self.pty:
            self.pty.close()
        self.wait()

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

    def _hand_over_pipes(self, data: bytes) -> None:
        if self.stdin and not self.stdin.closed:
            with contextlib.suppress(BrokenPipeError):
                self.stdin.flush()
            if data:
                threading.Thread(target=_feed, args=(os.dup(self.stdin.fileno()), data), daemon=True).start()
        if self.pty and not self.pty.closed and not self.stdout:
            # A terminal that nobody reads would block the command.
            self._child.collect_from(self.pty.fileno(), _number(self.stderr))
            self._unread = ["" if self._text else b"", _take_buffered(self.stderr)]
        else:
            self._child.collect_from(_number(self.stdout), _number(self.stderr))
            self._unread = [_take_buffered(pipe) for pipe in (self.stdout, self.stderr)]
        self._close_pipes()

    def _close_pipes(self) -> None:
        for pipe in (self.stdout, self.stderr, self.stdin):
            if pipe:
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()


def _feed(descriptor: int, data: bytes) -> None:
    """A command need not read its input."""
    with contextlib.suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
        pipe.write(data)


def _number(pipe: IO[Any] | None) -> int | None:
    return None if pipe is None or pipe.closed else pipe.fileno()


def _take_buffered(pipe: IO[Any] | None) -> Any:
    """What an earlier `readline` read ahead. With /dev/null in the pipe's place, reading gives that and no more."""
    if pipe is None or pipe.closed:
        return None
    with open(os.devnull, "rb") as null:
        os.dup2(null.fileno(), pipe.fileno(), inheritable=False)
    return pipe.read()
