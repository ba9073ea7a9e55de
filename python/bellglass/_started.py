"""What a `Process` and an `AsyncProcess` share."""

from __future__ import annotations

import errno
import fcntl
import io
import signal
import struct
import termios
from typing import Any

from . import _arguments, _native
from ._errors import SettingsError
from ._result import Result


class Terminal(io.RawIOBase):
    """The master of a command's terminal. Unlike a plain file, it ends as a pipe does and not with an error."""

    def __init__(self, descriptor: int) -> None:
        self._file = io.FileIO(descriptor, "r+")

    def readinto(self, buffer: Any) -> int | None:
        try:
            return self._file.readinto(buffer)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return 0

    def write(self, data: Any) -> int | None:
        return self._file.write(data)

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        super().close()
        self._file.close()

    def readable(self) -> bool:
        return True

    writable = isatty = readable


class Started:
    def __init__(self, args: _arguments.Args, child: _native.Child, launcher: _native.Launcher) -> None:
        self.args = args
        self._child = child
        self._launcher = launcher  # A session would end with its last reference.
        self._result: Result | None = None
        *self._pipes, pty = child.take_pipes()
        self.pty = None if pty is None else Terminal(pty)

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

    @property
    def contacted_hosts(self) -> list[str]:
        """As in `Result`; empty until the end."""
        return self._result.contacted_hosts if self._result else []

    @property
    def denied_paths(self) -> list[dict[str, Any]]:
        """As in `Result`; empty until the end."""
        return self._result.denied_paths if self._result else []

    def hint_from(self, output: bytes | str) -> str | None:
        """The hint for a command that has ended, given the output that you read from its pipes."""
        return None if self._wait(0) is None else self._child.hint_from(_arguments.encode(output))

    def resize(self, rows: int, columns: int) -> None:
        """Set the size of the terminal, which signals its foreground job."""
        if self.pty is None:
            raise SettingsError("the command has no terminal to resize; start it with pty=True")
        try:
            size = struct.pack("HHHH", rows, columns, 0, 0)
        except struct.error:
            raise SettingsError(f"rows and columns are from 0 to 65535, not {rows!r} and {columns!r}") from None
        fcntl.ioctl(self.pty, termios.TIOCSWINSZ, size)

    def send_signal(self, number: int) -> None:
        """Send the command a signal. Does nothing once it has ended."""
        self._child.signal(_arguments.signal_number(number))

    def terminate(self) -> None:
        """Send the command SIGTERM."""
        self.send_signal(signal.SIGTERM)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} args={self.args!r} returncode={self.returncode}>"

    def _wait(self, timeout: float | None) -> int | None:
        if self._result is None and (fields := self._child.wait(timeout)):
            self._result = self._result or Result(self.args, fields)
        return self.returncode
