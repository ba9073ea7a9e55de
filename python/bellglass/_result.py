"""How a command ended."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Generic, Literal, Union

from ._errors import CommandError

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from ._arguments import Args
    from ._native import _OutcomeFields

    # The default keeps a bare `Result` a valid annotation.
    Output = TypeVar("Output", default=Any)
else:
    from typing import TypeVar

    Output = TypeVar("Output")

Reason = Union[
    Literal["exited", "signaled", "timeout", "cpu_limit", "memory_limit", "process_limit", "not_started"], str
]


class Result(Generic[Output]):
    """A command that has ended, like `subprocess.CompletedProcess`.

    Attributes:
        args: The command, as it was given.
        returncode: Its exit status; 128+N for signal N, 124 for a timeout, 125 to 127 if it did not start.
        stdout: What it wrote, as `bytes`, or as `str` with `text=True`. None if the stream went elsewhere.
        stderr: Likewise.
        truncated: Whether `max_output` left out the middle of either.
        reason: `exited`, `signaled`, `timeout`, `cpu_limit`, `memory_limit`, `process_limit` or `not_started`.
        hint: Which setting probably made it fail, or None.
        warnings: Settings that were skipped or look unsafe.
        denied_hosts: The hosts that `allow_hosts` refused, each spelt as the entry that would list it.
    """

    reason: Reason

    def __init__(
        self, args: Args, fields: _OutcomeFields, stdout: Any = None, stderr: Any = None, truncated: bool = False
    ) -> None:
        self.args = args
        self.returncode, self.reason, self.hint, self.warnings, self.denied_hosts, self._report = fields
        self.stdout: Output = stdout
        self.stderr: Output = stderr
        self.truncated = truncated

    @property
    def report(self) -> dict[str, Any]:
        """What `bellglass run --report` writes: also times, memory and the layers in force."""
        report: dict[str, Any] = json.loads(self._report)
        return report

    @property
    def contacted_hosts(self) -> list[str]:
        """The hosts that the proxy let through."""
        return list(self.report["contacted_hosts"])

    @property
    def denied_paths(self) -> list[dict[str, Any]]:
        """With `trace`, what the sandbox denied, each as `{"path", "access", "allow"}`."""
        return list(self.report["denied_paths"])

    @property
    def changes(self) -> dict[str, int] | None:
        """Under `draft` or `undoable`, the counts as `{"added", "modified", "deleted"}`."""
        return self.report.get("changes")

    def check_returncode(self) -> None:
        """Raise `CommandError` unless the status is 0."""
        if self.returncode:
            raise CommandError(self)

    def __repr__(self) -> str:
        names = ("args", "returncode", "reason", "stdout", "stderr", "hint", "warnings", "denied_hosts")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"
