"""Run a command in a throwaway Linux sandbox, with no daemon, image or privilege.

>>> import bellglass
>>> sandbox = bellglass.Sandbox(profile="workspace")
>>> sandbox.run(["echo", "hello"], text=True).stdout
'hello\\n'
"""

from subprocess import DEVNULL, PIPE, STDOUT

from ._errors import CommandError, Error, SettingsError, Unavailable
from ._native import VERSION as __version__
from ._process import Process
from ._result import Result
from ._sandbox import Sandbox, Session, doctor
from ._settings import Settings

__all__ = [
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "CommandError",
    "Error",
    "Process",
    "Result",
    "Sandbox",
    "Session",
    "Settings",
    "SettingsError",
    "Unavailable",
    "__version__",
    "doctor",
]
