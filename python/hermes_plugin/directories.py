"""The few parts of the Hermes home that a command may see."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hermes_constants import get_default_hermes_root, get_hermes_home
from tools.environments.base import get_sandbox_dir
from tools.terminal_scope import terminal_env

import bellglass

from .config import Config

_STATE_PREFIX = "bellglass-"
_STATE_NAME = re.compile(_STATE_PREFIX + "[0-9a-f]{16}")
_PROFILE_HOME_MODES = ("profile", "isolated", "profile_home", "profile-home")
_FILES_WITH_KEYS = (".env", "auth.json", "config.yaml")
_MOVED_STORE = "a credential store that a variable has moved"
# Hermes keeps its own copies as long.
_SAVED_SECONDS = 7 * 24 * 3600
_THIS_PROCESS = os.urandom(8).hex()
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HERMES_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
)


def scratch_mount(config: Config) -> Path | None:
    """Each task sees its own scratch directory at the path that Hermes's prompt names, if there can be mounts."""
    return _scratch_root() if config.choice("isolation", "namespaces") == "namespaces" else None


def _scratch_root() -> Path:
    return Path(get_hermes_home(), "cache", "scratch").resolve()


class Directories:
    """An environment's state directory (shell snapshot, job logs, scripts) and its task's scratch directory."""

    def __init__(self, config: Config, task_id: str) -> None:
        self._hermes_homes = {Path(get_hermes_home()).resolve(), Path(get_default_hermes_root()).resolve()}
        self._profile_home = Path(get_hermes_home(), "home").resolve()
        self._shows_profile_home = terminal_env("TERMINAL_HOME_MODE", "").strip().lower() in _PROFILE_HOME_MODES
        self._scratch = _scratch_root() / f"bellglass-{hashlib.sha256(ascii(task_id).encode()).hexdigest()[:16]}"
        self._skills = Path(get_hermes_home(), "skills")
        self._saved = _make_saved(f"{_THIS_PROCESS}-{self._scratch.name}")
        self.scratch_mount = scratch_mount(config) or self._scratch
        self.keep_scratch()
        self.state, self._lock = _make_state(Path(get_sandbox_dir()).resolve())

    def keep_scratch(self) -> bool:
        """Mark the scratch directory as in use, since Hermes prunes idle ones. False if it had to be made."""
        try:
            os.utime(self._scratch)
            os.utime(self._saved)
        except FileNotFoundError:
            for path in (self._scratch, self._saved):
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
            return False
        return True

    def show_output(self, path: str) -> str:
        """Copy a file of output that Hermes saved to where this task alone can read it, and return that path."""
        return str(shutil.copyfile(path, self._saved / Path(path).name))

    def is_hidden_profile_home(self, path: str) -> bool:
        return not self._shows_profile_home and Path(path).resolve() == self._profile_home

    def settings(self, config: Config) -> dict[str, Any]:
        """The `hide` and `reveal` settings that show these directories and nothing else of Hermes's."""
        probe = bellglass.Sandbox(profile="restricted", workdir=config.workdir)

        def is_hidden(path: Path) -> bool:
            return bool(probe.explain(path)["paths"][0]["access"] == "hidden")

        # The engine knows $HERMES_HOME, but not a profile chosen inside this process, or terminal.sandbox_dir.
        private = [path for path in (*self._hermes_homes, self.state.parent) if path.exists()]
        linked = (home / name for home in self._hermes_homes for name in _FILES_WITH_KEYS)
        private += [path.resolve() for path in linked if path.is_symlink() and path.exists()]
        reveal = [
            {"src": self.state, "readonly": False},
            {"src": self._saved},
            {"src": self._scratch, "dest": self.scratch_mount, "readonly": config.profile == "restricted"},
            *({"src": path} for path in _ca_bundles() if is_hidden(path)),
        ]
        if config.skills and self._skills.is_dir():
            reveal.append({"src": self._skills.resolve(), "dest": self._skills.parent.resolve() / "skills"})
        if self._shows_profile_home and self._profile_home.is_dir():
            reveal.append({"src": self._profile_home, "readonly": False})
        return {"hide": [*config.items("hide"), *private, *_moved_stores(config)], "reveal": reveal}

    def remove_state(self) -> None:
        _remove(self.state)
        os.close(self._lock)


def _moved_stores(config: Config) -> list[str]:
    """The engine shows a store whose variable is passed by name, and the plugin passes every variable that way."""
    paths = bellglass.Sandbox(**{**config.settings, "prewarm": 0}).explain()["paths"]
    return [row["path"] for row in paths if row["rule"] == _MOVED_STORE]


def _ca_bundles() -> set[Path]:
    """Hermes may point at a bundle in its own Python environment, which often lies in its home."""
    named = (Path(os.environ[name]).resolve() for name in _CA_VARIABLES if os.environ.get(name))
    return {path for path in named if Path(sys.prefix).resolve() in path.parents and path.exists()}


def _make_saved(name: str) -> Path:
    """Make a directory for long output, and remove those that have not been used for a week."""
    saved = Path(get_hermes_home(), "cache", "bellglass-output", name).resolve()
    saved.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.utime(saved)
    for other in saved.parent.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if other.stat().st_mtime < time.time() - _SAVED_SECONDS:
                _remove(other)
    return saved


def _make_state(parent: Path) -> tuple[Path, int]:
    """Make a state directory and lock it. One that nobody has locked was left by a Hermes that was killed."""
    with _locked(parent, fcntl.LOCK_EX):
        for other in parent.iterdir():
            if _STATE_NAME.fullmatch(other.name):
                with contextlib.suppress(OSError), _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    _remove(other)
        state = parent / (_STATE_PREFIX + os.urandom(8).hex())
        state.mkdir(mode=0o700)
        with _locked(state, fcntl.LOCK_SH) as lock:
            return state, os.dup(lock)


@contextlib.contextmanager
def _locked(directory: Path, operation: int) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, operation)
        yield descriptor
    finally:
        os.close(descriptor)


def _remove(tree: Path) -> None:
    """Remove a tree that commands wrote to, and in which they may have left links and read-only directories."""
    with contextlib.suppress(OSError):
        tree.chmod(0o700)
        for parent, names, _ in os.walk(tree):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(tree, ignore_errors=True)
