"""Run a command in a throwaway Linux sandbox, with no daemon, image or privilege.

>>> import bellglass
>>> sandbox = bellglass.Sandbox(profile="workspace")
>>> sandbox.run(["echo", "hello"], text=True).stdout
'hello\\n'
"""

from subprocess import DEVNULL, PIPE, STDOUT
from typing import TYPE_CHECKING

from ._draft import Draft, undo
from ._errors import CommandError, Conflict, Error, SettingsError, Unavailable
from ._native import VERSION as __version__
from ._process import Process
from ._result import Result
from ._sandbox import Runner, Sandbox, Session, doctor
from ._settings import Settings

if TYPE_CHECKING:
    from ._asyncio import AsyncProcess
else:

    def __getattr__(name: str) -> type:
        """asyncio is slow to load, so `AsyncProcess` is imported on use."""
        if name != "AsyncProcess":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._asyncio import AsyncProcess

        return AsyncProcess


__all__ = [
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "AsyncProcess",
    "CommandError",
    "Conflict",
    "Draft",
    "Error",
    "Process",
    "Result",
    "Runner",
    "Sandbox",
    "Session",
    "Settings",
    "SettingsError",
    "Unavailable",
    "__version__",
    "doctor",
    "undo",
]
