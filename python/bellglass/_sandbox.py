"""Sandboxes and sessions."""

from __future__ import annotations

import json
import warnings
from subprocess import PIPE
from typing import TYPE_CHECKING, Any, Literal, Protocol, overload, runtime_checkable

from . import _arguments, _native
from ._arguments import Args, RunOptions, SpawnOptions
from ._errors import SettingsError
from ._process import Process
from ._result import Result
from ._settings import Path, Settings, without_defaults

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._asyncio import AsyncProcess


@runtime_checkable
class Runner(Protocol):
    """What starts commands: a `Sandbox`, a `Session`, or your own stand-in for one."""

    @overload
    def run(self, args: Args, *, text: Literal[True], **options: Unpack[RunOptions]) -> Result[str]: ...
    @overload
    def run(self, args: Args, *, text: Literal[False] = False, **options: Unpack[RunOptions]) -> Result[bytes]: ...
    @overload
    def run(self, args: Args, *, text: bool, **options: Unpack[RunOptions]) -> Result[Any]: ...

    @overload
    async def run_async(self, args: Args, *, text: Literal[True], **options: Unpack[RunOptions]) -> Result[str]: ...
    @overload
    async def run_async(
        self, args: Args, *, text: Literal[False] = False, **options: Unpack[RunOptions]
    ) -> Result[bytes]: ...
    @overload
    async def run_async(self, args: Args, *, text: bool, **options: Unpack[RunOptions]) -> Result[Any]: ...

    def spawn(self, args: Args, *, text: bool = False, **options: Unpack[SpawnOptions]) -> Process: ...

    async def spawn_async(self, args: Args, **options: Unpack[SpawnOptions]) -> AsyncProcess: ...


class _Runner:
    """The ways to start a command, which a sandbox and a session share."""

    _launcher: _native.Launcher

    @overload
    def run(self, args: Args, *, text: Literal[True], **options: Unpack[RunOptions]) -> Result[str]: ...
    @overload
    def run(self, args: Args, *, text: Literal[False] = False, **options: Unpack[RunOptions]) -> Result[bytes]: ...
    @overload
    def run(self, args: Args, *, text: bool, **options: Unpack[RunOptions]) -> Result[Any]: ...
    def run(self, args: Args, *, text: bool = False, **options: Unpack[RunOptions]) -> Result[Any]:
        """Run a command to its end and capture its output. Other threads run meanwhile, and Ctrl-C ends it.

        Args:
            args: The program and its arguments. No shell is involved.
            input: Its standard input, which is otherwise empty.
            timeout: Seconds after which it is killed. That is a result too: status 124, with the output so far.
            cwd: Where it starts. This never changes what is writable.
            env: Variables to add to the sandbox's. A value of None removes one.
            text: Decode the output as UTF-8, replacing bytes that are not.
            check: Raise `CommandError` unless the status is 0.
            stdout: `PIPE` to capture, `DEVNULL`, a file, or None for this process's own.
            stderr: Likewise, or `STDOUT` to merge the two.
            pass_fds: More descriptors for it to inherit, under the numbers that they have here.
            max_output: The most bytes to keep of stdout, and of stderr: the first half and the last.

        Raises:
            SettingsError: An argument is bad, or the settings are refused on the host as it is now.
            Unavailable: This host cannot make the sandbox.
        """
        return _result(args, _arguments.for_run(self._launcher, args, options).run(), text, options)

    @overload
    async def run_async(self, args: Args, *, text: Literal[True], **options: Unpack[RunOptions]) -> Result[str]: ...
    @overload
    async def run_async(
        self, args: Args, *, text: Literal[False] = False, **options: Unpack[RunOptions]
    ) -> Result[bytes]: ...
    @overload
    async def run_async(self, args: Args, *, text: bool, **options: Unpack[RunOptions]) -> Result[Any]: ...
    async def run_async(self, args: Args, *, text: bool = False, **options: Unpack[RunOptions]) -> Result[Any]:
        """Like `run`, for asyncio. Cancelling it ends the command."""
        from . import _asyncio

        return _result(args, await _asyncio.run(_arguments.for_run(self._launcher, args, options)), text, options)

    def spawn(self, args: Args, *, text: bool = False, **options: Unpack[SpawnOptions]) -> Process:
        """Start a command and return at once, like `subprocess.Popen`.

        Each stream is None for this process's own, `PIPE`, `DEVNULL`, a file or a descriptor; `stderr` may also be
        `STDOUT`. With `pty=True` the command has a controlling terminal, which a stream that is None leads to.
        `max_output` bounds `communicate`. The other arguments are those of `run`.
        """
        return Process(args, _arguments.for_spawn(self._launcher, args, options).spawn(), self._launcher, text)

    async def spawn_async(self, args: Args, **options: Unpack[SpawnOptions]) -> AsyncProcess:
        """Like `spawn`, for asyncio. Its streams are bytes."""
        from ._asyncio import AsyncProcess

        for key in {"text", "max_output"} & options.keys():
            raise SettingsError(f'"{key}" does not apply to streams that you read yourself; use `run_async`')
        return await AsyncProcess._start(args, _arguments.for_spawn(self._launcher, args, options), self._launcher)


class Sandbox(_Runner):
    """Settings from which every command gets a fresh sandbox. Safe to share between threads.

    The keywords are listed in `Settings`. Numbers, booleans and JSON lists may be given as strings. No config file
    is read.

    Raises:
        SettingsError: A keyword is unknown or has a bad value. The message names it.
    """

    def __init__(self, **settings: Unpack[Settings]) -> None:
        self._launcher = _native.Launcher(without_defaults(settings))

    def session(self) -> Session:
        """Start one long-lived sandbox, for commands that share `/tmp`, loopback and background processes."""
        return Session(self._launcher.session())

    def explain(self, *paths: Path) -> dict[str, Any]:
        """Say what a command could do with each path, as `{"paths": [{"path", "access", "rule"}]}`.

        `access` is `hidden`, `read-only` or `writable`. Without paths, describe the whole policy.
        """
        if paths:
            return {"paths": [json.loads(self._launcher.explain(path)) for path in paths]}
        description: dict[str, Any] = json.loads(self._launcher.describe())
        return description


class Session(_Runner):
    """One long-lived sandbox, from `Sandbox.session`. Closing or dropping it ends everything that runs inside."""

    def __init__(self, launcher: _native.Launcher) -> None:
        self._launcher = launcher

    @property
    def alive(self) -> bool:
        """Whether it can still start commands."""
        return self._launcher.is_alive()

    def close(self) -> None:
        """End the session and all its processes. Safe to call twice.

        Raises:
            Conflict: `undoable` could not apply its changes. The message names the draft that keeps them.
        """
        for warning in self._launcher.close():
            warnings.warn(warning, stacklevel=2)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Session:
        return self

    async def __aexit__(self, *_: object) -> None:
        from . import _asyncio

        await _asyncio.in_thread(self.close)


def doctor(**settings: Unpack[Settings]) -> dict[str, Any]:
    """Try these settings on this host, and return `{"ok", "checks": [{"name", "status", "detail", "fix"}]}`."""
    diagnosis: dict[str, Any] = json.loads(_native.doctor(without_defaults(settings)))
    return diagnosis


def _result(args: Args, captured: _native._Captured, text: bool, options: RunOptions) -> Result[Any]:
    fields, stdout, stderr, truncated = captured
    result: Result[Any] = Result(
        args,
        fields,
        _arguments.decode(stdout, text) if options.get("stdout", PIPE) == PIPE else None,
        _arguments.decode(stderr, text) if options.get("stderr", PIPE) == PIPE else None,
        truncated,
    )
    if options.get("check"):
        result.check_returncode()
    return result
