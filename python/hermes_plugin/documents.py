"""Hermes's `read_file` opens notebooks and office documents in its own process, outside the sandbox."""

from __future__ import annotations

import os

from tools.file_tools import _resolve_path_for_task
from tools.read_extract import is_extractable_document


def opened_by_hermes(path: str, task_id: str) -> str | None:
    """The real path of the host's file, if reading `path` would not go through the environment."""
    resolved = str(_resolve_path_for_task(path, task_id))
    return os.path.realpath(resolved) if is_extractable_document(resolved) and os.path.exists(resolved) else None
