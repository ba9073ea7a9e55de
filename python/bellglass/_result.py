"""How a command ended."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from ._errors import CommandError

if TYPE_CHECKING:
    from ._arguments import Args
    from ._native import _OutcomeFields


class Result:
    """A command that has ended, like `subprocess.CompletedProcess`.

    Attributes:
        args: The command, as it was given.
        returncode: Its exit status; 128+N for signal N, 124 for a timeout, 125 to 127 if it did not start.
        stdout: What it wrote, as `bytes`, or as `str` with `text=True`. None if the stream went elsewhere.
        stderr: Likewise.
        reason: `exited`, `signaled`, `timeout`, `cpu_limit`, `memory_limit`, `process_limit` or `not_started`.
        hint: Which setting probably made it fail, or None.
        warnings: Settings that were skipped or look unsafe.
        denied_hosts: The hosts that `allow_hosts` refused, each spelt as the entry that would list it.
    """

    def __init__(self, args: Args, fields: _OutcomeFields, stdout: Any = None, stderr: Any = None) -> None:
        self.args = args
        self.returncode, self.reason, self.hint, self.warnings, self.denied_hosts, self._report = fields
        self.stdout = stdout
        self.stderr = stderr

    @property
    def report(self) -> dict[str, Any]:
        """What `bellglass run --report` writes: also times, memory and the layers in force."""
        report: dict[str, Any] = json.loads(self._report)
        return report

    def check_returncode(self) -> None:
        """Raise `CommandError` unless the status is 0."""
        if self.returncode:
            raise CommandError(self)

    def __repr__(self) -> str:
        names = ("args", "returncode", "reason", "stdout", "stderr", "hint", "warnings", "denied_hosts")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
