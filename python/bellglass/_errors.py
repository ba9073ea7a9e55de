"""The package's exceptions. The native module raises the first four by name."""

from __future__ import annotations

import subprocess
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._result import Result


class Error(Exception):
    """bellglass could not do what was asked. The message names the cause and the remedy."""


class SettingsError(Error, ValueError):
    """A setting or an argument is unknown, has a bad value, or asks for something unsafe. Nothing ran."""


class Unavailable(Error):
    """This host cannot make the sandbox that was asked for. Nothing ran."""


class Conflict(Error):
    """The host has changed what an apply or an undo would overwrite. Nothing was changed, and the draft is kept."""


class CommandError(Error, subprocess.CalledProcessError):
    """A command run with `check=True` failed. `result` is what `run` would have returned."""

    def __init__(self, result: Result) -> None:
        subprocess.CalledProcessError.__init__(self, result.returncode, result.args, result.stdout, result.stderr)
        self.result = result

    def __str__(self) -> str:
        failure = f"{self.cmd!r} failed with status {self.returncode} ({self.result.reason})"
        return f"{failure}: {self.result.hint}" if self.result.hint else failure
