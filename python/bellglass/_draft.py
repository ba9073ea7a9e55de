"""Drafts and undo."""

from __future__ import annotations

import json
import os
from typing import Any

from . import _native
from ._settings import Path


class Draft:
    """The changes that commands have made under `Sandbox(draft=name)`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def changes(self) -> list[dict[str, Any]]:
        """How it differs from the host, as `{"path", "kind", "held_back"}` for each path."""
        return list(json.loads(_native.draft_changes(self.name)))

    def apply(self, *paths: Path, force: bool = False) -> dict[str, str]:
        """Put its changes on the host, or only those at `paths`. Returns the reason for each path that was held back.

        Raises:
            Conflict: The host has changed one of those paths.
        """
        return dict(json.loads(_native.draft_apply(self.name, [os.fsdecode(path) for path in paths], force)))

    def discard(self) -> None:
        """Throw it away."""
        _native.draft_discard(self.name)

    def __repr__(self) -> str:
        return f"Draft({self.name!r})"


def undo(workdir: Path = ".", *, force: bool = False) -> dict[str, int]:
    """Take back the last apply in `workdir`, and return its counts as `{"added", "modified", "deleted"}`.

    Raises:
        Conflict: That would overwrite later edits, which only `force` does.
    """
    return dict(json.loads(_native.undo(os.fsdecode(workdir), force)))
